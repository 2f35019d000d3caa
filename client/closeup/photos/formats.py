"""Each photo's result as text, in each of the four formats."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from closeup import Cascade, Result, printable
from closeup._outputs.csv_rows import CsvRows
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_server.networks import coco

_BY_SUFFIX = {
    ".txt": "table",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".json": "coco",
}


@dataclass(frozen=True)
class Format:
    """How results are written: each photo's text, and the text around those."""

    render: Callable[[Path, Result], str]
    head: str = ""
    separator: str = ""  # Between two photos that both have text.
    tail: str = ""


def name_for(given: str | None, out: Path | None) -> str:
    """The format that is given, or else the one that a file's suffix stands for."""
    name = given or (_BY_SUFFIX.get(out.suffix.lower()) if out else "table")
    if name is None:
        raise ValueError(f"give --format, or end --out in one of {', '.join(_BY_SUFFIX)}")
    if name not in _BY_SUFFIX.values():
        raise ValueError(f'format must be "table", "jsonl", "csv" or "coco", not {name!r}')
    return name


def choose(name: str, cascade: Cascade, photos: list[Path]) -> Format:
    if name == "csv":
        rows = CsvRows(cascade)
        return Format(rows.of_a_photo, head=rows.head)
    if name == "coco":
        return _coco_results(cascade.labels, photos)
    if name == "jsonl":
        return Format(lambda photo, x: json.dumps({"file": str(photo), **x.to_dict()}) + "\n")
    return Format(lambda photo, result: f"{printable(str(photo))}  {result}\n\n")


def _coco_results(labels: list[str], photos: list[Path]) -> Format:
    numbers = {x: int(x.stem) for x in photos if x.stem.isascii() and x.stem.isdecimal()}
    counts = Counter(numbers.values())
    ids = coco.CATEGORY_IDS if tuple(labels) == coco.LABELS else range(len(labels))
    # The whole photo as an object is in no category, so COCO's tools pass over it.
    categories = {NO_CLASS: NO_CLASS, **dict(enumerate(ids))}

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
            if "mask" in each:
                entry["segmentation"] = each.pop("mask")
            entries.append(json.dumps({**entry, "file": str(photo), **each}))
        return ",\n".join(entries)

    return Format(render, head="[\n", separator=",\n", tail="\n]\n")
