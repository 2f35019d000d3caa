"""Text for a terminal."""


def align(rows: list[list[str]]) -> list[str]:
    """Lines with even columns, where a Chinese character or an emoji is two cells wide."""
    # Loading it takes longer than all the rest of `import closeup`.
    from tabulate import tabulate

    cells = [list(map(printable, row)) for row in rows]
    table = tabulate(cells, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)
    return table.splitlines()


def printable(text: str) -> str:
    """Escapes what a terminal would obey, and the bytes of a name that aren't text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
