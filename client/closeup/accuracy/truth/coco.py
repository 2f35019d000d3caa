"""Reads labelled boxes from COCO's JSON."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from closeup import CloseupError, printable
from closeup.accuracy.truth import file_names
from closeup.accuracy.truth.boxes import Box, Segmentation, Truth
from closeup.accuracy.truth.left_out import LeftOut
from closeup_runtime.contract.errors import quoted
from closeup_server.files.photo_files import sort_out
from closeup_server.files.text import read_text

log = logging.getLogger(__name__)

# 7, 7.0 and "007" are one id: merged and converted files mix them.
_Id = Annotated[int | str, Field(union_mode="left_to_right")]
_Place = Annotated[float, Field(gt=-1e9, lt=1e9, allow_inf_nan=False)]
_Length = Annotated[float, Field(ge=0, lt=1e18, allow_inf_nan=False)]


class _Category(BaseModel):
    id: _Id
    name: str


class _Image(BaseModel):
    id: _Id
    file_name: str
    width: _Length | None = None
    height: _Length | None = None

    @property
    def size(self) -> tuple[float, float] | None:
        return (self.width, self.height) if self.width and self.height else None


class _Annotation(BaseModel):
    image_id: _Id
    category_id: _Id
    bbox: tuple[_Place, _Place, _Length, _Length]
    iscrowd: bool | None = None
    area: _Length | None = None
    segmentation: Any = None


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_Row = TypeVar("_Row", _Image, _Category)


def read(file: Path, folder: Path) -> Truth:
    try:
        coco = _Coco.model_validate_json(read_text(file))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{x}]" if isinstance(x, int) else f".{x}" for x in first["loc"])
        problem = f"{where[1:]}: {first['msg']}" if where else first["msg"]
        raise CloseupError(f"{file} is not COCO's JSON for boxes: {problem}.") from error
    try:
        return _truth(coco, file, folder)
    except ValueError as error:
        raise CloseupError(f"{file}: {printable(str(error))}") from error


def _truth(coco: _Coco, file: Path, folder: Path) -> Truth:
    images, labelled = _by_id(coco.images, "images"), _boxes_by_image(coco)
    _refuse_other_layouts([(x, y.size) for y in images.values() for x in labelled.get(y.id, [])])
    names, photos = dict.fromkeys(x.file_name for x in images.values()), sort_out(folder)[0]
    paths = file_names.locate(names, folder, photos)
    if not paths:
        example = f", such as {next(iter(names))!r}" if names else ""
        raise CloseupError(f"None of the photos in {file} is in {folder}{example}.")
    if missing := [name for name in names if name not in paths]:
        log.warning(
            "Only %d of the %d photos in %s are in %s. One that isn't is %r.",
            *(len(paths), len(names), file, folder, missing[0]),
        )

    chosen: dict[Path, _Image] = {}
    for image in images.values():
        if path := paths.get(image.file_name):
            chosen[path] = _one_of(chosen.get(path, image), image, labelled)
    left_out = LeftOut()
    left_out.add(len(missing), "photo", "that the folder lacks")
    left_out.add(len(set(photos) - chosen.keys()), "photo", "that the COCO file doesn't list")
    orphans = sum(len(boxes) for image_id, boxes in labelled.items() if image_id not in images)
    left_out.add(orphans, "box", "with an image_id that the COCO file doesn't list")
    boxes = {path: labelled.get(image.id, []) for path, image in chosen.items()}
    return Truth(boxes, {path: x.size for path, x in chosen.items() if x.size}, left_out)


def _by_id(rows: list[_Row], key: str) -> dict[int | str, _Row]:
    first: dict[int | str, int] = {}
    for number, row in enumerate(rows):
        if rows[earlier := first.setdefault(row.id, number)] != row:
            raise ValueError(
                f"{key}[{earlier}] and {key}[{number}] both have the id {quoted(row.id)}, so "
                "their boxes can't be told apart. Renumber the ids when you merge files."
            )
    return {row_id: rows[number] for row_id, number in first.items()}


def _boxes_by_image(coco: _Coco) -> dict[int | str, list[Box]]:
    categories = _by_id(coco.categories, "categories")
    boxes: dict[int | str, list[Box]] = {}
    for number, each in enumerate(coco.annotations):
        if each.category_id not in categories:
            raise ValueError(
                f"annotations[{number}] has the category_id {quoted(each.category_id)}, "
                "which is not among the categories."
            )
        label = categories[each.category_id].name
        mask = Segmentation(each.segmentation) if each.segmentation else None
        box = Box(label, each.bbox, bool(each.iscrowd), each.area, mask)
        boxes.setdefault(each.image_id, []).append(box)
    return boxes


def _one_of(first: _Image, second: _Image, labelled: dict[int | str, list[Box]]) -> _Image:
    """Chooses between two entries for one photo."""
    these, those = (Counter(labelled.get(each.id, [])) for each in (first, second))
    if these and those and these != those:
        raise ValueError(
            f"the photo {second.file_name!r} is listed twice with different boxes, under the ids "
            f"{quoted(first.id)} and {quoted(second.id)}. Keep one of them."
        )
    return first if these else second


def _refuse_other_layouts(boxes: list[tuple[Box, tuple[float, float] | None]]) -> None:
    """Refuses boxes that a converter has left as YOLO or Pascal VOC has them."""
    wanted = "COCO's are x, y, width and height in pixels."
    if boxes and all(max(box.xywh) <= 1 for box, _ in boxes):
        raise ValueError(f"its boxes are fractions of 1, but {wanted}")
    sized = [(*box.xywh, *size) for box, size in boxes if size]
    are_corners = all(x < a <= w + 1 and y < b <= h + 1 for x, y, a, b, w, h in sized)
    if are_corners and any(x + a > 1.1 * w or y + b > 1.1 * h for x, y, a, b, w, h in sized):
        raise ValueError(f"its boxes fit the photos only as x1, y1, x2, y2, but {wanted}")
