"""A CSV row for each object. The best answer of a classifier or a part has columns of its own."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from closeup import Cascade, DetectedObject, Result
from closeup._objects import to_entry

_OF_A_PHOTO = ("file", "build", "width", "height", "truncated")
_OF_A_CLASS = ("label", "class_id", "score")
_OF_AN_OBJECT = (*_OF_A_CLASS, "x1", "y1", "x2", "y2")
# A classifier or a part ran, and gave nothing. One that didn't run leaves its cells empty.
_NOTHING = "[]"

Cells = dict[str, object]


class CsvRows:
    """Writes the rows of one cascade's objects, after the columns of their photo or track."""

    def __init__(self, cascade: Cascade, first_columns: Iterable[str] = _OF_A_PHOTO) -> None:
        self._columns = [*first_columns, *_columns(cascade)]
        self.head = self._lines([{name: name for name in self._columns}])

    def of_a_photo(self, photo: Path, result: Result) -> str:
        values = (str(photo), result.build, result.width, result.height, result.truncated)
        start: Cells = dict(zip(_OF_A_PHOTO, values, strict=True))
        # A photo with no objects has a row too.
        return self._lines([start | _cells(each) for each in result.objects] or [start])

    def of_an_object(self, start: Cells, found: DetectedObject) -> str:
        return self._lines([start | _cells(found)])

    def _lines(self, rows: Iterable[Cells]) -> str:
        text = io.StringIO()
        for row in rows:
            cells = (row.get(name, "") for name in self._columns)
            csv.writer(text).writerow(
                spreadsheet_text(x) if isinstance(x, str) else x for x in cells
            )
        return text.getvalue()


def _columns(cascade: Cascade) -> Iterator[str]:
    def classifiers_on(part: str | None) -> Iterator[str]:
        names = (name for name, each in cascade.classifiers.items() if each.part == part)
        return (f"{name}.{column}" for name in names for column in (*_OF_A_CLASS, "more"))

    yield from (*_OF_AN_OBJECT, *["points"] * bool(cascade.points))
    yield from classifiers_on(None)
    for name, part in cascade.parts.items():
        yield from (
            f"{name}.{x}" for x in (*_OF_AN_OBJECT, *["points"] * bool(part.points), "more")
        )
        yield from classifiers_on(name)


def _cells(found: DetectedObject, prefix: str = "") -> Cells:
    values = (found.label, found.class_id, found.score, *found.box)
    cells: Cells = {prefix + name: x for name, x in zip(_OF_AN_OBJECT, values, strict=True)}
    cells[f"{prefix}points"] = _json(found.points)
    for name, ranked in found.classifications.items():
        cells |= {f"{name}.{key}": x for each in ranked[:1] for key, x in asdict(each).items()}
        cells[f"{name}.more"] = _json(list(map(asdict, ranked[1:]))) if ranked else _NOTHING
    for name, parts in found.parts.items():
        cells |= _cells(parts[0], f"{name}.") if parts else {}
        # A mask may be longer than a spreadsheet's cell.
        more = [{x: y for x, y in to_entry(each).items() if x != "mask"} for each in parts[1:]]
        cells[f"{name}.more"] = _json(more) if parts else _NOTHING
    cells |= {f"{name}.more": _json(values) for name, values in found.features.items()}
    return cells | {f"{name}.more": why for name, why in found.skipped.items()}


def spreadsheet_text(cell: str) -> str:
    """Quotes a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _json(values: object) -> str:
    return json.dumps(values, ensure_ascii=False) if values else ""
