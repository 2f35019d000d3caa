"""Text for a terminal."""


def align(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Escapes what a terminal would obey, and the bytes of a name that aren't text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
