"""One photo's result as a table for people."""

from pathlib import Path

from closeup._results import Classification, DetectedObject, Result


def render(photo: Path, result: Result) -> str:
    count = len(result.objects)
    summary = {0: "nothing found", 1: "1 object"}.get(count, f"{count} objects")
    if result.truncated:
        summary += ", and more that a cap dropped"
    title = f"{printable(str(photo))}  {result.width}x{result.height}  {summary}"
    if not count:
        return title

    answers = [_answers(each) for each in result.objects]
    classifiers = list(dict.fromkeys(name for each in answers for name in each))
    rows = [["object", "score", "box", *classifiers]]
    for each, own in zip(result.objects, answers, strict=True):
        box = " ".join(f"{value:4.0f}" for value in each.box)
        cells = (own.get(name, "-") for name in classifiers)
        rows.append([printable(each.label), f"{each.score:.2f}", box, *cells])
    return "\n  ".join([title, *align(rows)])


def align(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Escapes what a terminal would obey, and the bytes of a name that aren't text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _answers(found: DetectedObject) -> dict[str, str]:
    return {
        **{
            name: _listed(ranked) or "(no answer)" for name, ranked in found.classifications.items()
        },
        **{name: f"({len(values)} features)" for name, values in found.features.items()},
        **{name: f"({why.replace('_', ' ')})" for name, why in found.skipped.items()},
    }


def _listed(ranked: list[Classification]) -> str:
    return ", ".join(f"{printable(each.label)} {each.score:.2f}" for each in ranked)
