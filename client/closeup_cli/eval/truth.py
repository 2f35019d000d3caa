"""Labelled boxes, from COCO's JSON or from YOLO's text files."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from closeup import CloseupError
from closeup_runtime.contract.values import folded
from closeup_server.files.photo_files import find_photos
from closeup_server.files.text import read_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Box:
    label: str
    xywh: tuple[float, ...]
    is_crowd: bool = False
    area: float | None = None  # A mask's, which COCO sorts objects into sizes by.


@dataclass(frozen=True)
class Truth:
    boxes: dict[Path, list[Box]]
    # The width and height that a photo's boxes refer to, where that is known. None is fractions.
    sizes: dict[Path, tuple[float, float]] | None

    def scale(self, photo: Path, width: int, height: int) -> tuple[float, float]:
        """From the labels to the photo, which may have been resized since."""
        if self.sizes is None:
            return width, height
        then = self.sizes.get(photo, (width, height))
        scale = width / then[0], height / then[1]
        if math.isclose(*scale, rel_tol=0.02):
            return scale
        log.warning("%s is %dx%d upright, but was labelled as %dx%d.", photo, width, height, *then)
        return 1, 1


class _Named(BaseModel):
    id: int | str
    name: str


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False
    area: float | None = None


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Named]


def from_coco(file: Path, folder: Path, labels: list[str]) -> Truth:
    """Categories are matched to the served labels by name, since their ids rarely agree."""
    try:
        coco = _Coco.model_validate_json(read_text(file))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise CloseupError(
            f"{file} is not COCO's JSON for boxes: {where} {first['msg']}."
        ) from error

    paths = {each.id: folder / each.file_name.replace("\\", "/") for each in coco.images}
    boxes: dict[Path, list[Box]] = {path: [] for path in paths.values() if path.is_file()}
    if not boxes:
        example = next(iter(paths.values()), folder)
        raise CloseupError(f"None of the photos in {file} is there, such as {example}.")
    if len(boxes) < len(paths):
        log.warning(
            "Only %d of the %d photos in %s are in %s.", len(boxes), len(paths), file, folder
        )

    served = {folded(label): label for label in labels}
    names = {each.id: each.name for each in coco.categories}
    unknown = set()
    for each in coco.annotations:
        name = names.get(each.category_id, f"id {each.category_id}")
        if folded(name) not in served:
            unknown.add(name)
        elif (path := paths.get(each.image_id)) and path in boxes:
            boxes[path].append(Box(served[folded(name)], each.bbox, each.iscrowd, each.area))
    if unknown:
        log.warning("Leaving out classes that the detector lacks: %s", ", ".join(sorted(unknown)))
    sizes = {paths[x.id]: (x.width, x.height) for x in coco.images if x.width and x.height}
    return Truth(boxes, sizes)


def from_yolo(label_folder: Path, folder: Path, labels: list[str]) -> Truth:
    """A photo with no text file has no objects, as in training."""
    files = {
        photo: label_folder / photo.relative_to(folder).with_suffix(".txt")
        for photo in find_photos([folder])
    }
    if not any(file.is_file() for file in files.values()):
        raise CloseupError(f"No photo has a label file, such as {next(iter(files.values()))}.")
    boxes = {photo: _yolo_boxes(x, labels) if x.is_file() else [] for photo, x in files.items()}
    return Truth(boxes, sizes=None)


def _yolo_boxes(file: Path, labels: list[str]) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(file).split("\n"), start=1):
        try:
            boxes += [_yolo_box(line.split(), labels)] if line.strip() else []
        except ValueError as error:
            raise CloseupError(
                f"{file}, line {number}: {line.strip()[:60]!r} is not a class from 0 to "
                f"{len(labels) - 1}, then a centre and a size, or a polygon, in fractions of 1."
            ) from error
    return boxes


def _yolo_box(words: list[str], labels: list[str]) -> Box:
    class_id, *numbers = map(float, words)
    is_polygon = len(numbers) >= 6 and len(numbers) % 2 == 0
    # Labelling tools let a box stray a little over the edge.
    in_range = all(math.isfinite(each) and -0.1 <= each <= 1.1 for each in numbers)
    if class_id not in range(len(labels)) or not in_range or not (is_polygon or len(numbers) == 4):
        raise ValueError
    if is_polygon:
        xs, ys = numbers[::2], numbers[1::2]
        return Box(labels[int(class_id)], (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)))
    x, y, width, height = numbers
    return Box(labels[int(class_id)], (x - width / 2, y - height / 2, width, height))
