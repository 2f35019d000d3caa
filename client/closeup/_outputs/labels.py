"""Which label names the folder of a crop, or of a sorted photo."""

from collections.abc import Iterator, Sequence

from closeup import Cascade, CloseupError, DetectedObject
from closeup_server.files.label_folders import folder_name


def check_crops_by(name: str | None, cascade: Cascade) -> None:
    if name and name not in cascade.classifiers:
        raise CloseupError(f"--crops-by must be one of: {', '.join(cascade.classifiers)}")


def with_parts(
    objects: Sequence[DetectedObject],
) -> Iterator[tuple[str, str | None, DetectedObject]]:
    """Each object and then its parts: a tag such as "2" or "2.plate.1", the part's name, itself."""
    for number, found in enumerate(objects, 1):
        yield str(number), None, found
        for name, parts in found.parts.items():
            for index, part in enumerate(parts, 1):
                yield f"{number}.{folder_name(name)}.{index}", name, part


def of_object(found: DetectedObject, classifier: str | None) -> str:
    """The classifier's best label, or without one the detector's. It is empty for no answer."""
    if classifier is None:
        return found.label
    ranked = found.classifications.get(classifier)
    return ranked[0].label if ranked else ""


def of_best(objects: Sequence[DetectedObject], classifier: str | None) -> str:
    """The label of the first object, or with a classifier also part, that has one."""
    candidates = (each for _, _, each in with_parts(objects)) if classifier else objects
    return next(filter(None, (of_object(each, classifier) for each in candidates)), "")
