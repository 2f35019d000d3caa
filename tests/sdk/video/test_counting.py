"""Counts and tracks of scripted objects, with no server. Each case runs in two directions."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from closeup import Classification, DetectedObject
from closeup.video import Counts, Tracker

SIDE = 640
RED, BLUE = (40, 40, 200), (200, 90, 40)


def car(x, y=300, length=140, colour=RED, class_id=0, score=0.9):
    """Its centre is at x. It is found while a third of it is in the frame."""
    x1, x2 = max(x - length / 2, 0), min(x + length / 2, SIDE)
    box = x1, y - length / 4, x2, y + length / 4
    return [(box, colour, class_id, score)] * (x2 - x1 >= length / 3)


def drive(start, end, step, **options):
    return [car(x, **options) for x in range(start, end, step)]


def nothing(count):
    return [[]] * count


@pytest.fixture(params=["right", "up"])
def follow(request):
    """Gives the tracks, and for each line across the way its crossings, forward and backward."""
    is_mirrored, is_upright = request.param in ("left", "up"), request.param in ("down", "up")

    def turned(x1, y1, x2, y2):
        x1, x2 = (SIDE - x2, SIDE - x1) if is_mirrored else (x1, x2)
        return (y1, x1, y2, x2) if is_upright else (x1, y1, x2, y2)

    def run(frames, places=(320,)):
        tracker = Tracker([turned(x, 0, x, SIDE) for x in places])
        tracks = []
        for number, things in enumerate(frames):
            pixels, objects = np.zeros((SIDE, SIDE, 3), np.uint8), []
            for box, colour, class_id, score in things:
                x1, y1, x2, y2 = map(round, box := turned(*box))
                pixels[y1:y2, x1:x2] = colour
                labels = {"label": str(class_id), "class_id": class_id, "classifications": {}}
                objects.append(DetectedObject(box=box, score=score, **labels))
            tracks += tracker.update(number / 10, pixels, objects)[:-1]
        tracks += tracker.finish()
        forward = "in" if is_mirrored != is_upright else "out"
        counts = Counter((x.line, x.direction == forward) for y in tracks for x in y.crossings)
        return tracks, [(counts[n, True], counts[n, False]) for n in range(len(places))]

    return run


@pytest.mark.parametrize(
    ("length", "step"), [(140, 3), (140, 120), (140, 190), (60, 120), (300, 40)]
)
def test_a_passing_car_crosses_every_line_once_at_any_speed(follow, length, step):
    places = [2, *range(20, SIDE, 50), SIDE - 2]
    frames = drive(-length, SIDE + length, step, length=length) + nothing(2)
    tracks, counts = follow(frames, places)
    assert (len(tracks), counts) == (1, [(1, 0)] * len(places))


def test_fast_cars_in_two_lanes_stay_apart(follow):
    lanes = drive(-100, 900, 130, y=200), drive(740, -260, -130, y=330, colour=BLUE)
    tracks, counts = follow([a + b for a, b in zip(*lanes, strict=True)])
    assert (len(tracks), counts) == (2, [(1, 1)])


def test_no_crossing_is_made_up_at_the_edge(follow):
    # One is there from the start and to the end, and one vanishes far from the edge.
    frames = drive(80, 560, 10)
    assert follow(frames, [20, 620])[1] == [(0, 0)] * 2
    assert follow(nothing(9) + drive(280, 360, 10) + nothing(9), [20, 620])[1] == [(0, 0)] * 2
    # One parks against the edge, and is later missed.
    assert follow(drive(400, 580, 20) + [car(575)] * 40 + nothing(9), [620])[1] == [(0, 0)]


@pytest.mark.parametrize(
    ("last_seen", "hidden", "back_at"),
    [(380, 15, 300), (380, 40, 300), (280, 15, 560), (280, 25, 360), (340, 7, 310)],
)
def test_a_car_that_is_hidden_on_the_line_counts_once(follow, last_seen, hidden, back_at):
    frames = drive(60, last_seen + 1, 20) + nothing(hidden) + drive(back_at, 740, 20)
    tracks, counts = follow(frames)
    assert (len(tracks), counts) == (1, [(1, 0)])


@pytest.mark.parametrize("step", [8, 20])
def test_a_car_that_passes_behind_a_wall_counts_once(follow, step):
    def visible(x):
        """Its last slivers get boxes of the wrong height."""
        (((x1, y1, x2, y2), *rest),) = car(x)
        x1, x2 = (x1, min(x2, 200)) if x < 320 else (max(x1, 440), x2)
        return [((x1, y1 + 30 * (x2 - x1 < 45), x2, y2), *rest)] * (x2 - x1 > 15)

    tracks, counts = follow([visible(x) for x in range(20, 620, step)])
    assert (len(tracks), counts) == (1, [(1, 0)])


@pytest.mark.parametrize("hidden", [3, 5, 20])
@pytest.mark.parametrize(("colour", "count"), [(RED, 1), (BLUE, 2)])
def test_the_next_car_at_a_barrier_is_known_by_its_looks(follow, hidden, colour, count):
    tracks, _ = follow([car(320)] * 8 + nothing(hidden) + [car(320, colour=colour)] * 8)
    assert [each.frames for each in tracks] == [16 // count] * count


def test_a_car_that_enters_where_another_has_left_is_another(follow):
    tracks, counts = follow(drive(400, 700, 20) + nothing(8) + drive(700, 400, -20), [500, 630])
    assert (len(tracks), counts) == (2, [(1, 1)] * 2)


def test_cars_that_recede_one_after_another_stay_apart(follow):
    one = [car(620 - 500 * (1 - 0.9**n), length=20 + 200 * 0.9**n) for n in range(25)]
    tracks, counts = follow(one + nothing(5) + one)
    assert (len(tracks), counts) == (2, [(0, 2)])


def test_a_pickup_that_is_detected_in_pieces_for_a_moment_is_one(follow):
    def pieces(x):
        (((x1, y1, x2, y2), *rest),) = car(x)
        roof = (x - 30, y1 - 20, x + 30, y1 + 10), RED, 0, 0.4
        return [((x - 5, y1, x2, y2), *rest), ((x1, y1, x + 5, y2), *rest), roof]

    frames = drive(100, 280, 20) + [pieces(x) for x in range(280, 360, 20)] + drive(360, 560, 20)
    tracks, counts = follow(frames)
    assert (len(tracks), counts) == (1, [(1, 0)])


def test_two_that_had_shared_a_box_become_two(follow):
    apart = [car(x - 35, length=70) + car(x + 35, length=70) for x in range(200, 500, 10)]
    assert follow(drive(100, 200, 10) + apart, [400])[1] == [(2, 0)]


def test_a_rider_and_a_motorcycle_are_two(follow):
    frames = [car(x) + car(x + 16, class_id=1, score=0.8) for x in range(100, 540, 20)]
    tracks, counts = follow(frames)
    assert ([each.label for each in tracks], counts) == (["0", "1"], [(2, 0)])


def test_a_car_that_is_also_a_truck_is_one(follow):
    shifts = [2, 4, 16, 18, 16, 16, 3] * 3
    frames = [
        car(100 + 20 * n) + car(100 + 20 * n + shift, class_id=1, score=0.5)
        for n, shift in enumerate(shifts)
    ]
    tracks, counts = follow(frames)
    assert ([each.label for each in tracks], counts) == (["0"], [(1, 0)])


def test_the_tracker_and_the_counts_work_alone():
    tracker, counts = Tracker([(320, SIDE, 320, 0)]), Counts()
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    for number, x in enumerate(range(100, 500, 20)):
        colour = Classification(label="red" if number else "blue", class_id=number > 0, score=1)
        found = DetectedObject(
            box=(x, 300, x + 80, 340),
            label="car",
            class_id=2,
            score=0.9,
            classifications={"colour": [colour]},
        )
        (frame,) = tracker.update(number / 10, image, [replace(found, score=0.1), found])
        counts.add(frame)
    with pytest.raises(ValueError, match="times must rise"):
        tracker.update(0, image, [])
    (track,) = tracker.finish()
    counts.add(track)
    assert track.classifications["colour"][0].label == "red"
    assert (counts.frames, counts.crossings("in", label="car"), counts.crossings("out")) == (
        20,
        1,
        0,
    )
    assert "tracks  in  out" in str(counts)


def test_a_last_corner_that_falls_short_of_the_edge_does_not_turn_a_car_around():
    """The last boxes are YOLOX-Nano's, of a car that leaves a 1080p frame at the bottom right."""
    boxes = [(700 + 40 * n, 180 + 45 * n, 1360 + 45 * n, 690 + 47 * n) for n in range(9)]
    boxes += [(1091, 568, 1852, 1078), (1177, 592, 1913, 1074), (1266, 633, 1917, 1080)]
    boxes += [(1369, 665, 1908, 1080), (1488, 727, 1919, 1074), (1556, 741, 1917, 1073)]
    boxes += [(1641, 779, 1917, 1075), (1746, 825, 1919, 1065)]
    tracker, pixels = Tracker([(0, 568, 1920, 568)]), np.zeros((1080, 1920, 3), np.uint8)
    car = partial(DetectedObject, label="car", class_id=0, score=0.9, classifications={})
    for number, box in enumerate([*boxes, None]):
        tracker.update(number / 24, pixels, [car(box=box)] if box else [])
    (track,) = tracker.finish()
    assert [each.direction for each in track.crossings] == ["in"]
