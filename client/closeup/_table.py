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

    answered = list(map(answers, objects))
    classifiers = list(dict.fromkeys(name for each in answered for name in each))
    rows = [["object", "score", "box", *classifiers]]
    for each, own in zip(objects, answered, strict=True):
        box = " ".join(f"{value:4.0f}" for value in each.box)
        cells = (own.get(name, "-") for name in classifiers)
        rows.append([each.label or "-", f"{each.score:.2f}", box, *cells])
    return "\n  ".join([title, *align(rows)])
