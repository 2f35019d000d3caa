"""Results as text for people."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from closeup._results import Classification, DetectedObject, Result


def render(result: "Result") -> str:
    count = len(result.objects)
    summary = {0: "nothing found", 1: "1 object"}.get(count, f"{count} objects")
    if result.truncated:
        summary += ", and more that a cap dropped"
    title = f"{result.width}x{result.height}  {summary}"
    if not count:
        return title

    answers = [_answers(each) for each in result.objects]
    classifiers = list(dict.fromkeys(name for each in answers for name in each))
    rows = [["object", "score", "box", *classifiers]]
    for each, own in zip(result.objects, answers, strict=True):
        box = " ".join(f"{value:4.0f}" for value in each.box)
        cells = (own.get(name, "-") for name in classifiers)
        rows.append([printable(each.label) or "-", f"{each.score:.2f}", box, *cells])
    return "\n  ".join([title, *align(rows)])


def line(found: "DetectedObject") -> str:
    box = ", ".join(f"{value:.0f}" for value in found.box)
    answers = (f"{name}: {text}" for name, text in _answers(found).items())
    return "; ".join([f"{printable(found.label)} {found.score:.2f} at ({box})".strip(), *answers])


def align(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Escapes what a terminal would obey, and the bytes of a name that aren't text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts as a formula does."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _answers(found: "DetectedObject") -> dict[str, str]:
    return {
        **{
            name: _listed(ranked) or "(no answer)" for name, ranked in found.classifications.items()
        },
        **{name: f"({len(values)} features)" for name, values in found.features.items()},
        **{name: f"({why.replace('_', ' ')})" for name, why in found.skipped.items()},
    }


def _listed(ranked: list["Classification"]) -> str:
    return ", ".join(map(str, ranked))
