"""The faces that `--blur` misses: python -m benchmarks.blur COCO_FOLDER scrfd_500m.onnx

docs/blur.md describes it.
"""

import argparse
import itertools
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tabulate import tabulate

from benchmarks import cascades
from closeup import Client
from closeup._outputs.blur.fill import with_margin
from closeup._outputs.blur.search import BlurSearch
from closeup._types import Array

Face = tuple[Image.Image, Array]

_WIDTHS = (8, 12, 16, 24, 32, 48, 96)
_FRAME_WH, _CELL_WH = (1920, 1080), (320, 270)
# Only faces of which the labelling model is sure count.
_SURE, _LEAST_WIDTH = 0.65, 20
_COVERED = 0.9


@contextmanager
def serving(keys: str) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as name:
        plan = cascades.plan_of(f"[detector]\n{keys}", Path(name))
        with cascades.serving(cascades.build(plan, Path(name))) as running:
            yield running.client


def faces_in(photos: list[Image.Image], labeller: Path) -> list[Face]:
    with serving(f'model = {json.dumps(str(labeller.resolve()))}\nlabels = ["face"]') as client:
        results = [client.predict(each, min_score=_SURE) for each in photos]
    pairs = ((x, box) for x, result in zip(photos, results, strict=True) for box in result.xyxy)
    return [(photo, box) for photo, box in pairs if box[2] - box[0] >= _LEAST_WIDTH]


def frames(faces: list[Face], width: int) -> Iterator[tuple[Image.Image, list[Array]]]:
    """Frames of cells. Each cell shows a photo, scaled so that its face has this width."""
    corners = [(x, y) for x, y in itertools.product(*map(range, (0, 0), _FRAME_WH, _CELL_WH))]
    for first in range(0, len(faces), len(corners)):
        frame, boxes = Image.new("RGB", _FRAME_WH), []
        for (photo, box), corner in zip(faces[first:], corners, strict=False):
            scale = width / (box[2] - box[0])
            scaled = photo.resize((round(photo.width * scale), round(photo.height * scale)))
            x, y = ((box[:2] + box[2:]) * scale - _CELL_WH).round().astype(int) // 2
            frame.paste(scaled.crop((x, y, x + _CELL_WH[0], y + _CELL_WH[1])), corner)
            boxes.append((box * scale + np.tile(np.subtract(corner, (x, y)), 2)).astype(int))
        yield frame, boxes


def hidden(search: BlurSearch, picture: Image.Image) -> Array:
    pixels = np.zeros(picture.size[::-1], bool)
    for x1, y1, x2, y2 in (with_margin(each, picture.size) for each in search.boxes(picture)):
        pixels[y1:y2, x1:x2] = True
    return pixels


def row(
    client: Client, given: dict[str, Any], faces: list[Face], empty: list[Image.Image]
) -> list[str]:
    search, cells = BlurSearch(client, client.describe(), given), []
    for width in _WIDTHS:
        missed = 0
        for frame, boxes in frames(faces, width):
            pixels = hidden(search, frame)
            missed += sum(pixels[y1:y2, x1:x2].mean() < _COVERED for x1, y1, x2, y2 in boxes)
        cells.append(f"{missed / len(faces):.0%}")
    return [*cells, f"{np.mean([hidden(search, each).mean() for each in empty]):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="with images/ and instances.json")
    parser.add_argument("labeller", type=Path, help="another face detector than YuNet")
    args = parser.parse_args()
    labelled = json.loads((args.coco / "instances.json").read_text())
    with_people = {x["image_id"] for x in labelled["annotations"] if x["category_id"] == 1}
    photos = {
        x["id"]: Image.open(args.coco / "images" / x["file_name"]).convert("RGB")
        for x in labelled["images"]
    }
    faces = faces_in([y for x, y in photos.items() if x in with_people], args.labeller)
    empty = [y for x, y in photos.items() if x not in with_people]
    print(f"{len(faces)} faces, and {len(empty)} photos without people")
    rows = []
    with serving('model = "yunet"') as client:
        rows.append(["None", *row(client, {}, faces, empty)])
        for score in (0.3, client.describe().min_score):
            cells = row(client, {"min_score": score}, faces, empty)
            rows.append([f"`--min-score {score}`", *cells])
    with serving('model = "yunet"\ntiles = 640') as client:
        rows.append(["`--tiles 640`", *row(client, {}, faces, empty)])
    headers = ["Flags", *(f"{each} px" for each in _WIDTHS), "Hidden by mistake"]
    print(tabulate(rows, headers, "github"))


if __name__ == "__main__":
    main()
