"""Reads labelled boxes from YOLO's text files."""

import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from closeup import CloseupError
from closeup.accuracy.truth import yolo_dataset, yolo_shapes
from closeup.accuracy.truth.boxes import Box, Segmentation, Truth
from closeup.accuracy.truth.left_out import LeftOut
from closeup.accuracy.truth.yolo_dataset import Dataset
from closeup_server.files.photo_files import find_photos
from closeup_server.files.text import read_text

log = logging.getLogger(__name__)


class _Line(NamedTuple):
    file: Path
    number: int
    text: str
    values: tuple[float, ...]  # Empty if a word is no number.


def read(given: Path, names_file: Path | None, folder: Path, labels: list[str]) -> Truth:
    """Reads a folder of labels, or a data.yaml's. Without names, the ids are the detector's."""
    if yolo_dataset.is_yaml(given) and not given.is_dir():
        if all((folder / each).is_dir() for each in ("images", "labels")):
            folder /= "images"
        given, names_file = _labels_beside(folder), names_file or given
    if not given.is_dir():
        raise CloseupError(f"There is no folder {given}. --yolo takes one, or a data.yaml.")
    named = yolo_dataset.read(names_file) if names_file else yolo_dataset.find(given)
    dataset = named or Dataset(labels)

    stems = {photo: given / photo.relative_to(folder) for photo in find_photos([folder])}
    files = {photo: file for photo, stem in stems.items() if (file := _label_file(stem))}
    if not files:
        example = next(iter(stems.values())).with_suffix(".txt")
        raise CloseupError(f"No photo has a label file, such as {example}.")
    lines = {photo: _lines(file) for photo, file in files.items()}
    length = _pose_length([line for each in lines.values() for line in each], dataset, given)
    boxes = {x: [_box(line, dataset, length) for line in lines.get(x, [])] for x in stems}

    if dataset.file:
        log.info("Taking the class names from %s", dataset.file)
    else:
        log.warning("No data.yaml names the classes, so the ids are taken to be the detector's.")
    strays = set(given.rglob("[!.]*.txt")) - {*files.values(), dataset.file, given / "classes.txt"}
    left_out = LeftOut()
    left_out.add(len(strays), "label file", "without a photo")
    unlabelled = frozenset(stems.keys() - files.keys())
    return Truth(
        boxes, None, left_out, unlabelled, (*files.values(), *filter(None, [dataset.file]))
    )


def _labels_beside(folder: Path) -> Path:
    """Finds the labels' folder as training does: the last "images" in the path becomes "labels"."""
    for path in (folder, folder.absolute()):
        if "images" in path.parts:
            at = len(path.parts) - 1 - path.parts[::-1].index("images")
            if (labels := Path(*path.parts[:at], "labels", *path.parts[at + 1 :])).is_dir():
                return labels
    return folder


def _label_file(photo: Path) -> Path | None:
    # A link whose file is missing is an error, not a photo without objects.
    return next(filter(os.path.lexists, map(photo.with_suffix, (".txt", ".TXT"))), None)


def _lines(file: Path) -> list[_Line]:
    lines = enumerate(map(str.strip, read_text(file).split("\n")), start=1)
    return [_Line(file, n, text, _values(text)) for n, text in lines if text and text[0] != "#"]


def _values(text: str) -> tuple[float, ...]:
    try:
        # Tools that follow the system's language write decimal commas.
        return tuple(map(float, re.sub(r"(?<=\d),(?=\d)", ".", text).split()))
    except ValueError:
        return ()


def _pose_length(lines: list[_Line], dataset: Dataset, folder: Path) -> int | None:
    if dataset.keypoint_numbers is not None:
        return 4 + dataset.keypoint_numbers
    try:
        numbers = [line.values[1:] for line in lines]
        return yolo_shapes.pose_length(numbers, yolo_dataset.is_yaml(dataset.file))
    except ValueError as error:
        first = next(line for line in lines if len(line.values) > 5)
        raise CloseupError(
            f"{folder}: {error}, as in {first.file}, line {first.number}. Pass the dataset's "
            "data.yaml with --yolo-names: it has a kpt_shape only if they are poses."
        ) from error


def _box(line: _Line, dataset: Dataset, pose_length: int | None) -> Box:
    xywh = yolo_shapes.xywh(line.values[1:], pose_length)
    if xywh is None or line.values[0] not in range(len(dataset.names)):
        rest = f"and {pose_length - 4} numbers for keypoints" if pose_length else "or a polygon"
        raise CloseupError(
            f"{line.file}, line {line.number}: {line.text[:60]!r} is not a class from 0 to "
            f"{len(dataset.names) - 1}, then a centre and a size, {rest}, in fractions of 1."
        )
    numbers = line.values[1:]
    mask = None if len(numbers) in (4, pose_length) else Segmentation([numbers])
    return Box(dataset.names[int(line.values[0])], xywh, mask=mask)
