"""One object under two labels."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from closeup.accuracy.check.plain_detector import PlainObject, without_doubles
from closeup_runtime.cascade import doubles, windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.settings import Fitting, Selection


@given(st.integers(0, 10_000), st.integers(0, 60))
def test_a_batch_loses_the_boxes_that_the_plain_loop_drops(seed, count):
    random = np.random.default_rng(seed)
    photos, class_ids = np.sort(random.integers(3, size=count)), random.integers(3, size=count)
    usual = np.array([[10, 10, 110, 90], [20, 10, 120, 90], [300, 5, 900, 700]])
    corners = usual[random.integers(3, size=count)] + random.normal(0, 4, (count, 4))
    found = [PlainObject(tuple(corners[n]), class_ids[n], "", 1 - n / 100, 0) for n in range(count)]
    kept = [
        each
        for photo in range(3)
        for each in without_doubles([found[n] for n in np.flatnonzero(photos == photo)])
    ]
    assert doubles.among(corners, class_ids, photos) == [
        n for n in range(count) if found[n] not in kept
    ]


def test_the_better_label_wins_among_those_that_are_asked_for():
    car, truck, rider = (10, 10, 90, 50, 0.8, 0), (11, 10, 90, 51, 0.4, 1), (20, 0, 80, 50, 0.35, 2)
    selections = [
        Selection(0.3, {}, None, 9, drops_doubles=True),
        Selection(0.3, {}, [1], 9, drops_doubles=True),
        Selection(0.3, {0: 0.9}, None, 9, drops_doubles=True),
        Selection(0.3, {}, None, 2, drops_doubles=True),
    ]
    tables = np.array([[car, truck, rider, [0] * 6]] * 4, np.float32)
    seen = windows.all_of([(100, 100)] * 4)
    read = boxes.read(tables, windows.onto(seen, Fitting((100, 100), "stretch")), seen, selections)
    assert [[x.class_id for x in found] for found, _ in read] == [[0, 2], [1], [1, 2], [0, 2]]
    assert not any(is_capped for _, is_capped in read)
