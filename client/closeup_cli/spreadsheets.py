"""Text for the cells of a CSV file."""


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts as a formula does."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
