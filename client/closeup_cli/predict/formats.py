"""Each photo's result as text, in the four formats of `closeup predict`."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from closeup import Cascade, DetectedObject, Result
from closeup._text import printable
from closeup_cli.spreadsheets import spreadsheet_text
from closeup_server.networks import coco

_PHOTO_COLUMNS = ("file", "build", "width", "height", "truncated")
_OBJECT_COLUMNS = ("label", "class_id", "score", "x1", "y1", "x2", "y2")
_CLASSIFIER_COLUMNS = ("label", "class_id", "score", "more")


@dataclass(frozen=True)
class Format:
    render: Callable[[Path, Result], str]
    head: str = ""
    separator: str = ""  # Between two photos that both have text.
    tail: str = ""


def choose(name: str, describe: Callable[[], Cascade], photos: list[Path]) -> Format:
    if name == "csv":
        return _csv(list(describe().classifiers))
    if name == "coco":
        return _coco_results(describe().labels, photos)
    if name == "jsonl":
        return Format(lambda photo, x: json.dumps({"file": str(photo), **x.to_dict()}) + "\n")
    return Format(lambda photo, result: f"{printable(str(photo))}  {result}\n\n")


def _csv(classifiers: list[str]) -> Format:
    def render(photo: Path, result: Result) -> str:
        start = [str(photo), result.build, result.width, result.height, result.truncated]
        rows = [[*start, *_cells(each, classifiers)] for each in result.objects]
        # A photo with no objects has a row too.
        return _lines(rows or [start + [""] * (len(columns) - len(start))])

    own = (f"{name}.{column}" for name in classifiers for column in _CLASSIFIER_COLUMNS)
    columns = [*_PHOTO_COLUMNS, *_OBJECT_COLUMNS, *own]
    return Format(render, head=_lines([columns]))


def _cells(found: DetectedObject, classifiers: list[str]) -> list[object]:
    cells: list[object] = [found.label, found.class_id, found.score, *found.box]
    for name in classifiers:
        ranked = found.classifications.get(name, [])
        cells += asdict(ranked[0]).values() if ranked else ["", "", ""]
        more = list(map(asdict, ranked[1:])) or found.features.get(name)
        cells.append(json.dumps(more, ensure_ascii=False) if more else found.skipped.get(name, ""))
    return cells


def _lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [spreadsheet_text(x) if isinstance(x, str) else x for x in row] for row in rows
    )
    return text.getvalue()


def _coco_results(labels: list[str], photos: list[Path]) -> Format:
    numbers = {x: int(x.stem) for x in photos if x.stem.isascii() and x.stem.isdecimal()}
    counts = Counter(numbers.values())
    categories = coco.CATEGORY_IDS if tuple(labels) == coco.LABELS else range(len(labels))

    def render(photo: Path, result: Result) -> str:
        is_numbered = photo in numbers and counts[numbers[photo]] == 1
        entries = []
        for each in result.to_dict()["objects"]:
            x1, y1, x2, y2 = each.pop("box")
            entry = {
                "image_id": numbers[photo] if is_numbered else str(photo),
                "category_id": categories[each.pop("class_id")],
                "bbox": [x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)],
            }
            entries.append(json.dumps({**entry, "file": str(photo), **each}))
        return ",\n".join(entries)

    return Format(render, head="[\n", separator=",\n", tail="\n]\n")
