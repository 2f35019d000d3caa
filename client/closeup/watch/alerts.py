"""Decides whether a track meets an alert's conditions."""

from collections.abc import Iterator

from closeup import DetectedObject
from closeup.watch.site import Alert
from closeup_runtime.contract.values import folded

# Stands for a classifier that gave no answer, and for a part that was not found.
NO_ANSWER = "(none)"
# Only a multi-label classifier gives a second label more than this.
_LIKELY = 0.5


def is_met(alert: Alert, found: DetectedObject, seconds: float | None) -> bool:
    """`seconds` is the time in the alert's zone so far, or in view. It is None outside the zone."""
    if seconds is None or seconds < alert.seconds:
        return False
    if alert.label and folded(found.label) not in map(folded, alert.label):
        return False
    given = {(name, folded(label)) for name, label in _answers(found)}
    return all(
        any((folded(name), folded(each)) in given for each in wanted)
        for name, wanted in alert.answers.items()
    )


def _answers(found: DetectedObject) -> Iterator[tuple[str, str]]:
    """Each classifier's best label and its other likely ones, and the labels of the parts."""
    for name, ranked in found.classifications.items():
        yield name, ranked[0].label if ranked else NO_ANSWER
        yield from ((name, each.label) for each in ranked[1:] if each.score > _LIKELY)
    for name, parts in found.parts.items():
        yield from [(name, each.label) for each in parts] or [(name, NO_ANSWER)]
        for each in parts:
            yield from _answers(each)
