"""Matching and motion, on scripted detections."""

import numpy as np
import pytest

from closeup import DetectedObject
from closeup._tracking.matching import Matcher
from closeup._tracking.motion import KalmanFilter

PIXELS = np.zeros((1, 1, 3), np.uint8)


def at(x, y=0, score=0.9, class_id=0):
    box = (x, y, x + 50, y + 50)
    return DetectedObject(box=box, label="", class_id=class_id, score=score, classifications={})


def numbers(frames, fps=30):
    """For each frame, the track that each object got, or 0."""
    tracker, given = Matcher(lambda found: found.score >= 0.3), []
    for index, objects in enumerate(frames):
        tracker.update(index / fps, objects, PIXELS)
        by_object = {id(each.found): each.number for each in tracker.tracklets}
        given.append([by_object.get(id(each), 0) for each in objects])
    return given


def test_a_track_is_believed_from_its_third_frame():
    assert numbers([[at(0)], [at(0)], [], [at(0)], [at(0)], [at(0)]]) == [
        [0],
        [0],
        [],
        [0],
        [0],
        [1],
    ]


def test_a_flickering_label_keeps_its_track():
    assert numbers([[at(3 * n, class_id=n % 3)] for n in range(20)])[2:] == [[1]] * 18


def test_one_object_under_two_labels_is_one_track():
    assert numbers([[at(n), at(n + 2, score=0.5, class_id=1)] for n in range(9)])[-1] == [1, 0]


def test_weak_detections_keep_a_track_and_start_none():
    frames = [[at(n, score=0.9 if n < 5 else 0.15), at(300, score=0.2)] for n in range(90)]
    assert numbers(frames)[2:] == [[1, 0]] * 88


@pytest.mark.parametrize(("hidden", "number"), [(25, 1), (140, 1), (160, 2)])
def test_a_track_is_found_again_along_its_way_within_five_seconds(hidden, number):
    frames = [[] if 20 <= n < 20 + hidden else [at(8 * n)] for n in range(hidden + 30)]
    assert numbers(frames)[-1] == [number]


def test_two_that_pass_each_other_keep_their_tracks():
    assert numbers([[at(6 * n), at(240 - 6 * n, y=12)] for n in range(41)])[2:] == [[1, 2]] * 39


def test_at_two_frames_a_second_an_object_may_move_its_own_length():
    assert numbers([[at(50 * n)] for n in range(9)], fps=2)[2:] == [[1]] * 7


def test_motion_is_the_textbook_kalman_filter():
    random = np.random.default_rng(0)
    motion = KalmanFilter(first := random.uniform(0, 99, 4))
    state, spread = np.r_[first, np.zeros(4)], np.diag([0.1**2] * 4 + [1.875**2] * 4)
    seen = np.eye(4, 8)
    for seconds, box in zip(
        random.uniform(0.01, 0.5, 20), random.uniform(0, 99, (20, 4)), strict=True
    ):
        step = np.eye(8) + seconds * np.eye(8, k=4)
        noise = 30 * seconds * np.diag([0.05**2] * 4 + [0.1875**2] * 4)
        state, spread = step @ state, step @ spread @ step.T + noise
        gain = spread @ seen.T @ np.linalg.inv(seen @ spread @ seen.T + 0.05**2 * np.eye(4))
        state, spread = state + gain @ (box - seen @ state), spread - gain @ seen @ spread
        motion.advance(seconds)
        motion.correct(box)
        assert motion.box == pytest.approx(state[:4])
        assert motion.doubt == pytest.approx(spread[0, 0] ** 0.5)
