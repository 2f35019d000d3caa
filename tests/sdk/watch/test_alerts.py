"""Which of a classifier's labels count as its answers."""

import pytest

from closeup import Classification, DetectedObject
from closeup.watch.alerts import is_met
from closeup.watch.site import Alert


@pytest.mark.parametrize(
    ("scores", "answers"),
    [
        ({"hat": 0.45, "vest": 0.35, "bag": 0.2}, ["hat"]),
        ({"hat": 0.5, "vest": 0.5}, ["hat"]),
        ({"hat": 0.95, "vest": 0.8, "bag": 0.3}, ["hat", "vest"]),
        ({}, ["(none)"]),
    ],
)
def test_the_best_label_counts_and_so_does_any_other_that_is_likely(scores, answers):
    ranked = [Classification(label=x, class_id=0, score=y) for x, y in scores.items()]
    found = DetectedObject(
        box=(0, 0, 9, 9), label="person", class_id=0, score=1, classifications={"wears": ranked}
    )
    alerts = {x: Alert(answers={"wears": x}) for x in ("hat", "vest", "bag", "(none)")}
    assert [x for x, alert in alerts.items() if is_met(alert, found, 0)] == answers
