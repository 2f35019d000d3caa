"""Reads crops that lie in a folder for each class, as `closeup predict --crops` writes them."""

import re
from pathlib import Path
from typing import NamedTuple

from closeup import CloseupError
from closeup.accuracy.truth.classes import simple
from closeup.accuracy.truth.left_out import LeftOut
from closeup_runtime.contract.errors import suggestion
from closeup_server.files.label_folders import folder_name, label_of
from closeup_server.files.photo_files import has_image_suffix, is_hidden, sort_out
from closeup_server.plan.classifier_plan import ClassifierPlan

NONE = folder_name("")


class CropTruth(NamedTuple):
    classes: dict[Path, int | None]  # None if the crop must get no answer.
    left_out: LeftOut


def read(root: Path, classifier: ClassifierPlan) -> CropTruth:
    labels, left_out = classifier.labels or [], LeftOut()
    visible = [each for each in sorted(root.iterdir()) if not is_hidden(each.name)]
    loose = sum(has_image_suffix(each) and each.is_file() for each in visible)
    left_out.add(loose, "crop", "in no class's folder")
    crops = {x.name: photos for x in visible if x.is_dir() and (photos := sort_out(x)[0])}
    # Where one number is a label, another is a mistake rather than an id.
    by_id = len(labels) > 1 and not any(name.isdecimal() and name in labels for name in crops)
    ids = {name: _class_of(root / name, labels, by_id) for name in crops}
    if not set(ids.values()) - {None}:
        raise CloseupError(
            f"{root} must hold a folder of crops for each class, named as its label."
        )
    if ids.get(NONE, 0) is None and classifier.min_score == 0 and not classifier.examples:
        # So `--crops` put them there because this classifier doesn't see such objects.
        unseen = crops.pop(NONE)
        left_out.add(len(unseen), "crop", "in (none), since this classifier always answers")
    return CropTruth({crop: ids[name] for name in crops for crop in crops[name]}, left_out)


def _class_of(folder: Path, labels: list[str], by_id: bool) -> int | None:
    """The class that a folder is named for. With one label, any other name means no answer."""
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
    """Splits "n01443537 goldfish, Carassius auratus" into its WordNet id and its synonyms."""
    return [simple(each) for each in re.split(r",|(?<=^n\d{8}) ", label)]
