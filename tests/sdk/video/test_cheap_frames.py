"""What tracking leaves out, and that it loses nothing by that."""

import pickle
from concurrent.futures import Future

import numpy as np
import pytest

from closeup import Classification, Client, DetectedObject, Track, TrackedFrame
from closeup._sources.frames import Frame
from closeup._tracking.answers import GivenAnswers
from closeup._tracking.stillness import ChangeDetector
from closeup._tracking.tracker import SourceTracker, TrackerSettings
from closeup._transport.core import Core
from support import videos
from support.videos import scene


@pytest.fixture
def sent(monkeypatch):
    """The shape of each picture that is sent, after the one that tries the parameters."""
    shapes, upload = [], Core.upload

    def note(image, *rest):
        shapes.extend([image.shape[:2]] * (image.size > 1))
        return upload(image, *rest)

    monkeypatch.setattr(Core, "upload", staticmethod(note))
    return shapes


def split(events):
    events = list(events)
    return ([x for x in events if isinstance(x, kind)] for kind in (TrackedFrame, Track))


def noisy(frames):
    random = np.random.default_rng(0)
    return [(x + random.normal(0, 3, x.shape)).clip(0, 255).astype(np.uint8) for x in frames]


def test_a_still_scene_is_seldom_searched_and_keeps_its_track(paint, sent):
    still = noisy([scene(red=(40, 40, 100, 100))] * 10) * 8
    frames, (track,) = split(Client(paint.client.url).track(still, fps=10, classifiers=[]))
    assert len(sent) == 3 + 1
    assert [len(each.objects) for each in frames] == [0, 0] + [1] * 78
    assert (track.start, track.end, track.frames) == (0, 7.9, 80)


def test_a_still_object_that_is_missed_once_is_sought_again_before_its_track_ends():
    found = DetectedObject(box=(9, 9, 50, 50), label="", class_id=0, score=1, classifications={})
    tracker, events = SourceTracker(GivenAnswers(0.3), TrackerSettings()), []
    for number in range(120):
        objects = [] if number == 50 else [found] if tracker.needs_detections else None
        events += tracker.step(Frame.of(number / 10, scene()), objects)
    _, (track,) = split([*events, *tracker.finish()])
    assert (track.start, track.end) == (0, 11.9)


def test_an_object_that_stops_dead_and_drives_on_is_one_track(paint):
    lefts = [*range(0, 120, 20), *[120] * 60, *range(120, 240, 20)]
    frames = [scene(red=(x, 100, x + 60, 140)) for x in lefts]
    events = paint.client.track(frames, fps=10, lines=[(210, 0, 210, 240)], classifiers=[])
    _, (track,) = split(events)
    assert (track.frames, len(track.crossings)) == (len(frames), 1)


@pytest.mark.parametrize(
    ("side", "levels", "step", "most_wait"),
    [(8, 120, 8, 1), (8, 40, 8, 3), (8, 12, 8, 6), (40, 12, 1, 18), (8, 120, 0.1, 30)],
    ids=["small and fast", "small", "small and dim", "dim and slow", "creeping"],
)
def test_no_kind_of_motion_waits_long_for_the_detector(side, levels, step, most_wait):
    def picture(number):
        frame, left = scene(), 8 + round(step * number)
        frame[100 : 100 + side, left : left + side, 2] += levels
        return frame

    changes = ChangeDetector()
    passed = [n for n in range(31) if changes.passes(Frame.of(n / 30, picture(n)), (320, 240))]
    assert max(np.diff(passed)) <= most_wait
    assert len(passed) > 2


def test_a_colour_of_the_same_brightness_is_a_change():
    changes, grey, red = ChangeDetector(), scene(), scene()
    red[:80, :80] = (60, 70, 175)
    assert [
        changes.passes(Frame.of(n / 30, x), (320, 240)) for n, x in enumerate([grey, grey, red])
    ] == [1, 0, 1]


@pytest.mark.parametrize("turned", [None, {"degrees": 90}])
def test_the_detector_gets_a_small_frame_and_the_classifier_full_pixels(
    paint, sent, tmp_path, turned
):
    frame = np.full((720, 1280, 3), 100, np.uint8)
    frame[200:400, 300:700] = videos.BGR["red"]
    path = videos.write(tmp_path / "a.mp4", [frame] * 3, turned=turned)
    frames, (track,) = split(paint.client.track(path, classifiers="red"))
    upright = np.rot90(frame, int(bool(turned)))
    assert sent[:3] == [(640, 360) if turned else (360, 640)] * 3
    assert track.best.box == pytest.approx(paint.predict(frames[0].image).objects[0].box, abs=3)
    assert max(track.best.image.shape) > 350
    for each in (frames[0], pickle.loads(pickle.dumps(frames[0]))):
        assert np.abs(each.image - upright.astype(int)).mean() < 5


@pytest.mark.parametrize(("delay", "first_answer"), [(0.25, 8), (None, 12)])
def test_no_frame_waits_for_a_classifier_before_its_answer_is_due(delay, first_answer):
    class Slow(Future):
        def result(self):
            assert self.done() or delay, "a live source has waited"
            return DetectedObject(**vars(found) | {"classifications": {"kind": [answer]}})

    class Answers(GivenAnswers):
        def classify(self, view, class_id):
            asked.append(Slow())
            return asked[-1]

    found = DetectedObject(box=(9, 9, 50, 50), label="", class_id=0, score=1, classifications={})
    answer, asked, answered = Classification(label="a", class_id=0, score=1), [], []
    tracker = SourceTracker(Answers(0.3), TrackerSettings(answer_delay=delay))
    for number in range(14):
        if number == 12:
            asked[0].set_result(None)
        (frame,) = tracker.step(Frame.of(number / 10, scene()), [found])
        answered += [number] * any(each.classifications for each in frame.objects)
    assert answered == list(range(first_answer, 14))
