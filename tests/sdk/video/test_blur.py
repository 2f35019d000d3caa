"""Blurred videos: from an object's first frame, across misses, and with their sound."""

import os
import threading

import av
import numpy as np
import pytest

from closeup import Client, ServerError
from closeup._outputs.blur.memory import BoxMemory
from closeup.video import VideoJob
from support import videos

RATE = 44_100


def blurred(paint, source, **parameters):
    out = source.with_name("blurred.mp4")
    summary = VideoJob(source, blur=out).run(paint.client, **parameters)
    assert (summary.failed, summary.written) == ({}, [("blurred video", out)])
    return out


def shows_a_patch(frame):
    return bool((frame.max(axis=2).astype(int) - frame.min(axis=2) > 200).any())


def test_an_object_is_hidden_from_its_first_frame_and_where_it_is_missed(paint, tmp_path):
    # As only red is asked for, the detector misses the patch while it is green.
    colours = ["red", "green", *["red"] * 6, *["green"] * 8, "red", "red"]
    frames = [
        videos.scene(**{x: (10 + 12 * n, 100, 50 + 12 * n, 140)}) for n, x in enumerate(colours)
    ]
    frames += [videos.scene()] * 22 + [videos.scene(green=(200, 100, 240, 140))]
    played = list(
        videos.played(blurred(paint, videos.write(tmp_path / "a.mp4", frames), classes="red"))
    )
    assert [time for time, _ in played] == pytest.approx(np.arange(len(frames)) / 10)
    assert [shows_a_patch(frame) for _, frame in played] == [False] * (len(frames) - 1) + [True]


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "pcm_s16le"), ("a.ts", "mp2")])
def test_the_sound_stays_in_step_and_the_place_is_dropped(paint, tmp_path, name, codec):
    """The sound begins 0.3 s after the picture, and beeps at 1.3 s."""
    samples = np.zeros((1, 3 * RATE // 2), np.int16)
    samples[0, RATE : RATE + 4410] = 20_000 * np.sin(np.arange(4410) / 8)
    with av.open(tmp_path / name, "w") as container:
        container.metadata.update(location="+48.8577+002.2950/", title="SECRET")
        picture, sound = (
            container.add_stream("libx264", 10),
            container.add_stream(codec, RATE, layout="mono"),
        )
        picture.width, picture.height = 320, 240
        for pixels in videos.passing():
            container.mux(picture.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
        frame.rate, frame.pts = RATE, round(0.3 * RATE)
        container.mux([*picture.encode(None), *sound.encode(frame), *sound.encode(None)])

    with av.open(out := blurred(paint, tmp_path / name)) as container:
        frames = list(container.decode(audio=0))
    beep = next(each.time for each in frames if np.abs(each.to_ndarray()).max() > 0.3)
    assert (beep, frames[-1].time) == pytest.approx((1.3, 1.8), abs=0.06)
    assert not any(each in out.read_bytes() for each in (b"48.8577", b"loci", b"SECRET"))


def test_a_frame_that_fails_ends_the_video_before_it(paint, tmp_path, monkeypatch):
    predict = Client.predict

    def failing_far_down(client, image, **parameters):
        result = predict(client, image, **parameters)
        if result.objects and result.objects[0].box[1] > 100:
            raise ServerError("it broke")
        return result

    monkeypatch.setattr(Client, "predict", failing_far_down)
    source = videos.write(tmp_path / "a.mp4", videos.passing())
    summary = VideoJob(source, blur=tmp_path / "b.mp4").run(paint.client)
    assert "it broke" in summary.failed[str(source)]
    assert [shows_a_patch(x) for _, x in videos.played(tmp_path / "b.mp4")] == [False] * 10


def test_boxes_that_flicker_here_and_there_do_not_sweep_over_the_frame():
    memory, pixels = BoxMemory(), videos.scene()
    for number in range(40):
        left = 20 + 50 * number
        held = memory.missed(number / 25, [(left, 20, left + 20, 40)] * (number < 3), pixels)
    ((x1, _, x2, _),) = held
    assert (x1, x2 < 400) == (120, True)


@pytest.mark.timeout(60)
def test_a_pipe_loses_no_frame(paint, tmp_path):
    stream = videos.write(tmp_path / "a.ts", videos.passing()).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[stream], daemon=True).start()
    assert len(list(videos.played(blurred(paint, pipe)))) == 20
