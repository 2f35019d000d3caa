"""Matches the truth's classes to the detector's by name, since their ids rarely agree."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial

from closeup import CloseupError, printable
from closeup.accuracy.truth.boxes import Truth
from closeup_runtime.contract.errors import quoted, suggestion
from closeup_runtime.contract.values import folded

NO_BOXES = "These photos have no labelled box of a class that the detector reports."

log = logging.getLogger(__name__)


def matched(truth: Truth, labels: list[str], served: Collection[str]) -> Truth:
    """Gives the boxes the detector's own labels, and drops those that it could not report."""
    label_for = cache(partial(_label_for, labels))
    counts = Counter(box.label for boxes in truth.boxes.values() for box in boxes)
    lacking = sorted(name for name in counts if label_for(name) is None)
    if lacking and len(lacking) == len(counts):
        raise CloseupError(
            f"None of the labelled classes is one of the detector's. They are matched by name: "
            f"for {quoted(lacking[0])}, {suggestion(lacking[0], labels)}"
        )
    if lacking:
        log.warning(
            "Leaving out classes that the detector lacks: %s", printable(", ".join(lacking))
        )
    for name, count in counts.items():
        if name in lacking:
            truth.left_out.add(count, "box", "of a class that the detector lacks")
        elif label_for(name) not in served:
            truth.left_out.add(count, "box", "of a class that is not in detector.classes")

    boxes = {
        photo: [
            replace(box, label=label)
            for box in each
            if (label := label_for(box.label)) is not None and label in served
        ]
        for photo, each in truth.boxes.items()
    }
    if not any(boxes.values()):
        raise CloseupError(NO_BOXES)
    return replace(truth, boxes=boxes)


def simple(name: str) -> str:
    """Simplifies a name, so that "Traffic_Light" and "traffic light" are the same."""
    return folded(name.replace("_", " ").replace("/", " "))


def _label_for(labels: list[str], name: str) -> str | None:
    if name in labels:
        return name
    alike = sorted({label for label in labels if simple(label) == simple(name)})
    if len(alike) > 1:
        raise CloseupError(f"The class {quoted(name)} could be any of the detector's {alike}.")
    return alike[0] if alike else None
