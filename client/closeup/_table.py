"""A result as a table for people."""

from closeup._objects import DetectedObject, answers
from closeup._text import align


def render(objects: list[DetectedObject], size_wh: tuple[int, int], truncated: bool) -> str:
    count = len(objects)
    summary = {0: "nothing found", 1: "1 object"}.get(count, f"{count} objects")
    if truncated:
        summary += ", and more that a cap dropped"
    title = f"{size_wh[0]}x{size_wh[1]}  {summary}"
    if not count:
        return title

    named = [row for each in objects for row in _with_its_parts(each)]
    answered = [answers(each) for _, each in named]
    columns = list(dict.fromkeys(name for each in answered for name in each))
    rows = [["object", "score", "box", *columns]]
    for (name, each), own in zip(named, answered, strict=True):
        box = " ".join(f"{value:4.0f}" for value in each.box)
        rows.append([name, f"{each.score:.2f}", box, *(own.get(x, "-") for x in columns)])
    return "\n  ".join([title, *align(rows)])


def _with_its_parts(found: DetectedObject) -> list[tuple[str, DetectedObject]]:
    parts = ((f"  {name}: {x.label}", x) for name, each in found.parts.items() for x in each)
    return [(found.label or "-", found), *parts]
