"""Crops that lie in a folder for each class, as `closeup predict --crops` writes them."""

import re
from pathlib import Path

from closeup import CloseupError
from closeup_cli.eval.coverage import LeftOut
from closeup_cli.eval.truth.classes import simple
from closeup_runtime.contract.errors import suggestion
from closeup_server.files.label_folders import folder_name, label_of
from closeup_server.files.photo_files import has_image_suffix, is_hidden, sort_out

NONE = folder_name("")


def read(root: Path, labels: list[str], left_out: LeftOut) -> dict[Path, int | None]:
    """Each crop's class id. None is for one that must get no answer."""
    visible = [each for each in sorted(root.iterdir()) if not is_hidden(each.name)]
    loose = sum(has_image_suffix(each) and each.is_file() for each in visible)
    left_out.add(loose, "crop", "in no class's folder")
    crops = {x.name: photos for x in visible if x.is_dir() and (photos := sort_out(x)[0])}
    # Where one number is a label, another is a mistake rather than an id.
    by_id = len(labels) > 1 and not any(name.isdecimal() and name in labels for name in crops)
    classes = {
        crop: class_id
        for name, each in crops.items()
        for class_id in [_class_of(root / name, labels, by_id)]
        for crop in each
    }
    if not set(classes.values()) - {None}:
        raise CloseupError(
            f"{root} must hold a folder of crops for each class, named as its label."
        )
    return classes


def _class_of(folder: Path, labels: list[str], by_id: bool) -> int | None:
    """For a classifier of one label, any other folder holds crops that must get no answer."""
    if folder.name == NONE and NONE not in labels:
        return None
    name = simple(label_of(folder.name))
    for matches in (
        [n for n, label in enumerate(labels) if folder_name(label) == folder.name],
        [n for n, label in enumerate(labels) if label == folder.name],
        [n for n, label in enumerate(labels) if simple(label) == name],
        [n for n, label in enumerate(labels) if name in _parts(label)],
        [int(name)] if by_id and name.isdecimal() and int(name) < len(labels) else [],
    ):
        if len(matches) > 1:
            raise CloseupError(
                f"{folder} could be any of the classes {matches}. Name it by its id."
            )
        if matches:
            return matches[0]
    if len(labels) == 1:
        return None
    raise CloseupError(
        f"{folder} is not named as a class; {suggestion(folder.name, labels)}\n"
        f"Crops that must get no answer go in {folder.with_name(NONE)}."
    )


def _parts(label: str) -> list[str]:
    """Of "n01443537 goldfish, Carassius auratus", its WordNet id and each synonym."""
    return [simple(each) for each in re.split(r",|(?<=^n\d{8}) ", label)]
