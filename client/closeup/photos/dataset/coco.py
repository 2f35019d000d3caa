"""COCO's format: one annotations.json for all pictures."""

import itertools
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from closeup import CloseupError
from closeup._outputs.guard import replacing
from closeup.photos.dataset import files
from closeup.photos.dataset.samples import Annotation, Sample, Schema
from closeup_server.files.text import read_text


class CocoWriter:
    needs = ("annotations.json",)
    writes_each_photo = False
    ascii_names = False

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._file, self._schema = folder / "annotations.json", schema

    def create(self) -> None:
        pose = {"keypoints": names, "skeleton": []} if (names := self._schema.point_names) else {}
        categories = [
            {"id": number, "name": name, "supercategory": "", **pose}
            for number, name in enumerate(self._schema.classes, 1)
        ]
        document = {"info": {"description": "Model-labelled by Closeup"}, "licenses": []}
        lists = {"categories": categories, "images": [], "annotations": []}
        files.create(self._file, json.dumps(document | lists))

    def check(self, classes: Iterable[str]) -> None:
        self._read(classes)

    def add(self, samples: Sequence[Sample]) -> None:
        """Adds to the file as it is now, and keeps all that is in it."""
        document, categories = self._read(x.label for each in samples for x in each.annotations)
        images, annotations = document["images"], document["annotations"]
        listed = {each.get("file_name") for each in images}
        # The boxes of a picture that was taken off the list must not pass to a new one.
        image_ids = _ids_after([*(x.get("id") for x in images), *_image_ids_of(annotations)])
        annotation_ids = _ids_after(each.get("id") for each in annotations)
        for sample in (each for each in samples if each.name not in listed):
            size = {"width": sample.width, "height": sample.height}
            images.append({"id": (image_id := next(image_ids)), "file_name": sample.name, **size})
            for each in sample.annotations:
                ids = {"image_id": image_id, "category_id": categories[each.label]}
                annotations.append({"id": next(annotation_ids), **ids, **_shapes(each, sample)})
        with replacing(self._file.resolve()) as partial:
            with partial.open("w") as file:
                file.write(json.dumps(document))
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(self._file, partial)

    def _read(self, classes: Iterable[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The document, and each category's id by its name."""
        try:
            document = json.loads(read_text(self._file))
            categories = {each["name"]: each["id"] for each in document["categories"]}
            if not all(isinstance(x, dict) for x in document["images"] + document["annotations"]):
                raise TypeError("an image or an annotation is no object")
        except (ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise CloseupError(
                f"Can't add to {self._file}, which isn't COCO's: {cause}."
            ) from error
        files.require_classes(self._file, categories, classes)
        return document, categories


def _image_ids_of(annotations: list[dict[str, Any]]) -> Iterator[object]:
    return (each.get("image_id") for each in annotations)


def _ids_after(taken: Iterable[object]) -> Iterator[int]:
    # Some tools write 7 as 7.0, or as text.
    numbers = (str(each).removesuffix(".0") for each in taken)
    return itertools.count(max((int(x) for x in numbers if x.isdecimal()), default=0) + 1)


def _shapes(annotation: Annotation, sample: Sample) -> dict[str, Any]:
    """COCO keeps run lengths for crowds, and has no rotated box. So both become polygons."""
    x1, y1, x2, y2 = annotation.box
    polygons = [annotation.corners] if annotation.corners else annotation.polygons
    fields = {
        "bbox": [x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)],
        "area": round(annotation.area, 1),
        "iscrowd": 0,
        "segmentation": [[x for point in each for x in sample.inside(point)] for each in polygons],
    }
    if points := annotation.points:
        fields["keypoints"] = [x for each in points for x in ((*each, 2) if each else (0, 0, 0))]
        fields["num_keypoints"] = sum(map(bool, points))
    return fields
