"""What a YOLO dataset says about its label files: in data.yaml, or in a file of class names."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from closeup import CloseupError
from closeup_server.errors import ConfigError
from closeup_server.files.text import read_text
from closeup_server.networks import labels
from closeup_server.networks.label_files.documents import parse_yaml

# Of Ultralytics and Roboflow, of labelImg and Label Studio, and of Darknet and CVAT.
_USUAL_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_NAMES_KEY = re.compile(r"^names\s*:", re.MULTILINE)


@dataclass(frozen=True)
class Dataset:
    names: list[str]
    file: Path | None = None
    keypoint_numbers: int | None = None  # On each line of a pose dataset.


def read(file: Path) -> Dataset:
    names = labels.read(file)
    keys = parse_yaml(read_text(file)) if is_yaml(file) else None
    match keys:
        case {"nc": count} if count != str(len(names)):
            raise CloseupError(f"{file} has {len(names)} names, but its nc is {count!r}.")
        case {"kpt_shape": [str(points), "2" | "3" as each]} if re.fullmatch(r"\d{1,4}", points):
            return Dataset(names, file, int(points) * int(each))
        case {"kpt_shape": shape}:
            raise CloseupError(f"{file}: kpt_shape must be like [17, 3], not {shape!r}.")
    return Dataset(names, file)


def find(label_folder: Path) -> Dataset | None:
    """Looks for the class names in the labels' folder and above it, up to the dataset's root."""
    whole = Path(os.path.abspath(label_folder))  # noqa: PTH100
    # ROOT/labels/val and ROOT/val/labels both lie two below it.
    levels = 3 if "labels" in whole.parts[-2:] else 2
    files: list[Path] = []
    for level in range(levels):
        files += _names_files(Path(os.path.normpath(label_folder.joinpath(*[".."] * level))))
        if any(map(is_yaml, files)):
            break
    datasets = [read(file) for file in reversed(files)]
    for other in datasets[1:]:
        if other.names != datasets[0].names:
            raise CloseupError(
                f"{datasets[0].file} and {other.file} name different classes. "
                "Choose one with --yolo-names."
            )
    return max(datasets, key=lambda each: is_yaml(each.file), default=None)


def is_yaml(file: Path | None) -> bool:
    return file is not None and file.suffix.lower() in (".yaml", ".yml")


def _names_files(folder: Path) -> list[Path]:
    usual = [folder / name for name in _USUAL_FILES if (folder / name).is_file()]
    if any(map(is_yaml, usual)):
        return usual
    others = sorted([*folder.glob("*.y*ml"), *folder.glob("*.names")])
    return usual + [each for each in others if each not in usual and _holds_names(each)]


def _holds_names(file: Path) -> bool:
    with suppress(ConfigError):
        is_visible = file.is_file() and not file.name.startswith(".")
        return is_visible and (file.suffix == ".names" or bool(_NAMES_KEY.search(read_text(file))))
    return False
