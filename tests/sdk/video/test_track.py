"""`client.track` against the paint cascade."""

import asyncio
import io
import itertools
import logging
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from closeup import AsyncClient, Client, CloseupError, InvalidRequestError, Track, TrackedFrame
from closeup._sources.overload import OverloadMonitor
from closeup._transport.core import Core
from support import videos
from support.checks import top_class, until
from support.videos import scene

LINE = (0, 120, 320, 120)


def split(events):
    events = list(events)
    return ([x for x in events if isinstance(x, kind)] for kind in (TrackedFrame, Track))


def reddish(box, green):
    """A red patch, to which the classifier `green` gives that class."""
    frame = scene(red=box)
    frame[box[1] : box[3], box[0] : box[2], 1] = green
    return frame


def test_a_file_loses_no_frame_and_gives_the_same_on_every_run(paint, tmp_path):
    path = videos.write(tmp_path / "a.mp4", videos.passing())
    frames, tracks = split(paint.client.track(path, lines=[LINE]))
    assert [each.time for each in frames] == pytest.approx([n / 10 for n in range(20)])
    assert [len(each.objects) for each in frames] == [0, 0] + [2] * 18
    summary = [(x.track, x.label, x.start, x.end, x.frames, x.source) for x in tracks]
    assert summary == [(1, "red", 0, 1.9, 20, str(path)), (2, "green", 0, 1.9, 20, str(path))]
    (down,), (up,) = (each.crossings for each in tracks)
    assert (down.direction, up.direction) == ("in", "out")
    assert [down.time, up.time] == pytest.approx([0.95, 0.95], abs=0.02)
    assert frames[-1].objects[0].crossings == (down,)
    assert list(split(paint.client.track(path, lines=[LINE], concurrency=1))) == [frames, tracks]


def test_the_best_views_vote_and_the_answer_comes_while_in_view(paint):
    small, large, at_the_edge = (105, 85, 155, 135), (90, 70, 170, 150), (0, 40, 170, 170)
    shots = [(small, 0)] * 8 + [(large, 10)] * 2 + [(large, 20)] * 6 + [(at_the_edge, 0)] * 5
    before = paint.counts("network_green")[0]
    frames, (track,) = split(paint.client.track(itertools.starmap(reddish, shots), fps=8))
    assert paint.counts("network_green")[0] - before <= 5
    assert top_class(frames[5].objects[0], "green") == 0
    # The single best view says 10, and is outvoted.
    assert (track.best.time, top_class(track, "green")) == (1, 20)
    assert track.best.box == pytest.approx(large, abs=2)
    assert np.array_equal(track.best.image[5:-5, 5:-5].max(axis=(0, 1)), (0, 10, 255))


def test_a_vote_that_falls_below_the_min_score_gives_no_answer(paint):
    frames = [reddish((90, 70, 170, 150), green) for green in (0, 40, 80) for _ in range(3)]
    _, (track,) = split(paint.client.track(frames, fps=10))
    (voted,) = track.classifications["green"]
    least = {"green.min_score": voted.score + 0.01}
    assert all(paint.predict(x, **least).objects[0].classifications["green"] for x in frames)
    _, (track,) = split(paint.client.track(frames, fps=10, **least))
    assert track.classifications["green"] == []


def test_a_view_is_classified_as_it_would_be_in_its_frame(paint):
    frame = scene(red=(151, 133, 210, 171))
    frame[..., 1] = np.arange(320) // 4
    frame[:133, :, 1] = frame[171:, :, 1] = frame[:, :151, 1] = frame[:, 210:, 1] = 100
    _, (track,) = split(paint.client.track([frame] * 3, top_k=2))
    assert [track.to_object()] == paint.predict(frame, top_k=2).objects


def test_parameters_choose_what_is_tracked_and_classified(paint):
    frames = videos.passing()[:4]
    _, (track,) = split(paint.client.track(frames, classes=iter(["green"]), classifiers="red"))
    assert (track.label, list(track.classifications)) == ("green", ["red"])
    _, (track,) = split(paint.client.track(frames, min_score=0.85, classifiers=[]))
    assert (track.label, track.classifications) == ("red", {})


def test_bad_arguments_are_refused_before_any_work(paint):
    for source in (scene(), io.BytesIO()):
        with pytest.raises(TypeError, match="many images"):
            paint.client.track(source)
    with pytest.raises(ValueError, match="fps must be"):
        paint.client.track([], fps=0)
    with pytest.raises(InvalidRequestError, match="parameter_invalid: classifiers"):
        next(paint.client.track([scene()], classifiers="blue"))
    with pytest.raises(InvalidRequestError, match=r"outside the frames .* 320x240"):
        next(paint.client.track([scene()], lines=[(0, 540, 1920, 540)]))


@pytest.mark.parametrize("ending", ["stop", "source", "client"])
def test_the_open_tracks_come_out_however_it_ends(paint, ending):
    stop, events = threading.Event(), []

    def frames():
        yield from [scene(red=(40, 40, 90, 90))] * 4
        until(lambda: len(events) == 4)
        {"stop": stop.set, "source": lambda: 1 / 0, "client": client.close}[ending]()
        yield from itertools.repeat(scene())

    with ExitStack() as stack:
        client = stack.enter_context(Client(paint.server.grpc_url))
        if error := {"source": ZeroDivisionError, "client": CloseupError}.get(ending):
            stack.enter_context(pytest.raises(error))
        events.extend(client.track(frames(), stop=stop))
    assert (events[4].frames, bool(events[4].classifications)) == (4, ending != "client")


def test_the_async_client_gives_the_same(paint):
    frames = videos.passing()[:6]

    async def collect():
        async with AsyncClient(paint.server.grpc_url) as client:
            abandoned = client.track(itertools.cycle(frames))
            await anext(abandoned)
            await abandoned.aclose()
            return [event async for event in client.track(frames)]

    assert asyncio.run(collect()) == list(paint.client.track(frames))


@pytest.mark.parametrize("form", ["mpegts", "mpjpeg", "rtsp"])
def test_a_stream_is_killed_and_comes_back(paint, form, caplog):
    caplog.set_level(logging.INFO)
    port, stop = videos.free_port(), threading.Event()
    scheme = "rtsp" if form == "rtsp" else "http"
    url = f"{scheme}://user:s3cret@127.0.0.1:{port}/live"
    with closing(paint.client.track(url, stop=stop)) as events:

        def answered():
            frames = (x for x in events if isinstance(x, TrackedFrame))
            return next(x for x in frames if x.objects and x.objects[0].classifications)

        with videos.camera(port, form):
            assert answered().objects[0].track == 1
        # Its track ends during the outage, with no frame to end it.
        first = next(x for x in events if isinstance(x, Track))
        until(lambda: "Connection refused" in caplog.text)
        with videos.camera(port, form):
            assert answered().objects[0].track == 2
            stop.set()
            _, (second,) = split(events)
    assert 0.5 <= first.end < second.start - 0.25
    assert first.source == f"{scheme}://***@127.0.0.1:{port}/live"
    assert f"{first.source} was lost" in caplog.text
    assert f"{first.source} is back" in caplog.text
    assert "s3cret" not in caplog.text + repr(first)


def test_a_slow_reader_of_a_stream_loses_frames_and_is_told_how_many(paint):
    port, frames = videos.free_port(), []
    paint.client.describe()
    threads = set(threading.enumerate())
    url = f"http://user:s3cret@127.0.0.1:{port}/live"
    with videos.camera(port), closing(paint.client.track(url)) as events:
        for frame in itertools.islice(events, 8):
            frames.append(frame)
            time.sleep(0.25)
        events.close()
        until(lambda: not {x for x in threading.enumerate() if x.name == "closeup"} - threads)
    assert frames[-1].dropped >= 8
    # Every frame is either tracked or counted.
    assert frames[-1].time * videos.CAMERA_FPS == pytest.approx(7 + frames[-1].dropped)


@pytest.mark.parametrize(
    ("rates", "advice"), [([30] * 10, None), ([29] * 10, None), ([30] * 5 + [10] * 7, "--fps 8 ")]
)
def test_an_overload_names_a_rate_that_would_hold(rates, advice):
    """Of 30 frames in each second, `rates` are tracked. Some were dropped at the start."""
    overload, dropped = OverloadMonitor(), 20
    for second, rate in enumerate(rates):
        for number in range(rate):
            overload.see(second + number / rate, dropped + number * (30 - rate) // rate)
        dropped += 30 - rate
    assert advice in overload.warning if advice else overload.warning is None


def test_a_detector_whose_threshold_is_unknown_is_refused(paint, monkeypatch):
    async def describe(_core):
        return replace(cascade, min_score=None)

    cascade = paint.client.describe()
    monkeypatch.setattr(Core, "describe", describe)
    with pytest.raises(CloseupError, match="closeup build"):
        next(paint.client.track([scene()]))
    assert next(paint.client.track([scene()], min_score=0.3))


@pytest.mark.parametrize(("scheme", "form"), [("http", "mpegts"), ("rtsp", "rtsp")])
def test_a_wrong_password_fails_at_once(paint, scheme, form):
    port = videos.free_port()
    with videos.camera(port, form), pytest.raises(CloseupError, match="401 Unauthorized"):
        next(paint.client.track(f"{scheme}://user:wrong@127.0.0.1:{port}/live"))
