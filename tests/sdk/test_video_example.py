"""examples/video/track.py."""

import re
import runpy
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from support import photos

SCRIPT = str(Path(__file__).parents[2] / "examples/video/track.py")


@pytest.fixture
def video(tmp_path):
    path = str(tmp_path / "moving.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 20, (320, 240))
    for step in range(30):
        picture = photos.canvas((320, 240), red=(20 + step, 40, 180 + step, 200))
        writer.write(np.asarray(picture)[..., ::-1])
    writer.release()
    return path


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_one_object_keeps_its_track(paint, video, tmp_path, monkeypatch, capsys):
    out = str(tmp_path / "tracked.mp4")
    monkeypatch.setattr("sys.argv", [SCRIPT, video, "--url", paint.server.grpc_url, "--out", out])
    runpy.run_path(SCRIPT, run_name="__main__")

    lines = capsys.readouterr().out.splitlines()
    assert len(lines) > 1
    assert all(re.match(r"frame \d+: #1 red level \d+ level 2\d\d", line) for line in lines)
    assert cv2.VideoCapture(out).get(cv2.CAP_PROP_FRAME_COUNT) == 30


def test_a_slow_reader_gets_the_newest_frame(video):
    numbers = []
    for number, _ in runpy.run_path(SCRIPT)["newest_frames"](cv2.VideoCapture(video), 0.005):
        numbers.append(number)
        time.sleep(0.1)
    assert len(numbers) < 15
    assert numbers[-1] == 29
