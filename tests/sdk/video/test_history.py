"""Tracks over long runs, with scripted detections and no server."""

import gc
import tracemalloc
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from closeup import Classification, DetectedObject
from closeup._sources.frames import Frame
from closeup._tracking.lines import Line
from closeup._tracking.tracker import SourceTracker, TrackerSettings

PIXELS = np.zeros((240, 320, 3), np.uint8)
LABELS = ["car", "truck"]


def at(x, y, class_id=0):
    box, label = (x, y, x + 40, y + 40), LABELS[class_id]
    return DetectedObject(box=box, label=label, class_id=class_id, score=0.9, classifications={})


def tracker_that_notes(asked):
    """Each label has a classifier of its own name."""

    def classify(_view, class_id):
        asked.append(class_id)
        answer, sent = at(0, 0), Future()
        answer.classifications[LABELS[class_id]] = [Classification(label="", class_id=0, score=1)]
        sent.set_result(answer)
        return sent

    answers = SimpleNamespace(
        is_sure=lambda _: True,
        stages_for=lambda label: frozenset([label]),
        reads_text=lambda _: False,
        min_score_of=lambda _: 0,
        classify=classify,
    )
    return SourceTracker(answers, TrackerSettings(lines=[Line(150, 0, 150, 240)]))


def test_the_label_is_a_vote_and_its_classifiers_answer():
    run = tracker_that_notes([])
    seen = [
        run.step(Frame.of(n / 10, PIXELS), [at(50, 50, n >= 10 and n % 5 > 0)]) for n in range(40)
    ]
    assert [
        (x.label, *x.classifications) for (x,) in (seen[9][-1].objects, seen[-1][-1].objects)
    ] == [
        ("car", "car"),
        ("truck", "truck"),
    ]
    (track,) = run.finish()
    assert (track.label, *track.classifications) == ("truck", "truck")


def test_a_car_that_comes_near_is_classified_again_at_once():
    asked, times = [], []
    run = tracker_that_notes(asked)
    # It waits far away for three seconds, and then grows by a tenth in each frame.
    for n, side in enumerate([20] * 30 + [20 * 1.1**n for n in range(1, 11)]):
        before = len(asked)
        run.step(Frame.of(n / 10, PIXELS), [replace(at(0, 0), box=(50, 50, 50 + side, 50 + side))])
        times += [n / 10] * (len(asked) - before)
    assert times == [0.5, 3.7]


def test_twenty_minutes_take_no_more_memory_than_two():
    asked, ended, held = [], 0, []
    run = tracker_that_notes(asked)
    tracemalloc.start()
    try:
        for second in range(1201):
            # One car is parked, and another passes every 20 seconds.
            passing = [at(25 * (second % 20), 150)] * (second % 20 < 11)
            ended += len(run.step(Frame.of(second, PIXELS), [at(50, 50), *passing])) - 1
            if second in (120, 1200):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert ended == 60
    assert len(asked) <= 4 * ended
    assert held[1] < held[0] + 10_000
