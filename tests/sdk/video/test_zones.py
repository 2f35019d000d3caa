"""Zones, and the visits to them."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closeup import DetectedObject, InvalidRequestError, Visit
from closeup.video import Tracker, Zone
from closeup_cli.main import run
from support import videos

BELOW = {"yard": [(0, 100), (320, 100), (320, 240), (0, 240)]}
NOTCHED = [(0, 0), (100, 0), (100, 100), (50, 30), (0, 100)]
IMAGE = videos.scene()


def visits(bottoms):
    """Of a box of 40 pixels, at 10 frames a second. None is a frame without it."""
    tracker, ended = Tracker(zones=BELOW), []
    for number, y in enumerate(bottoms):
        answers = {"label": "", "class_id": 0, "score": 1, "classifications": {}}
        objects = [] if y is None else [DetectedObject(box=(99, y - 40, 139, y), **answers)]
        ended += tracker.update(number / 10, IMAGE, objects)[:-1]
    (track,) = ended + tracker.finish()
    return [(each.start, each.end) for each in track.visits]


@pytest.mark.parametrize(
    ("bottoms", "expected"),
    [
        ([80, 90, 99], []),
        ([80, 90, 100, 110, 110], [(0.2, 0.4)]),
        ([110, 105, 95, 85, 80, 80, 80, 90, 101, 110], [(0, 0.2), (0.8, 0.9)]),
        ([94, 106] * 30, [(0.1, 5.9)]),
        (([104] * 20 + [95] * 20) * 3, [(0, 10)]),
        ([105] * 5 + [96] * 40 + [105], [(0, 0.5), (4.5, 4.5)]),
        ([104] * 5 + [88] + [104] * 5, [(0, 1)]),
        ([120] * 5 + [None] * 20 + [120] * 5 + [None] * 60, [(0, 2.9)]),
    ],
    ids=["near", "in", "twice", "jitter", "slow jitter", "stays out", "one bad box", "hidden"],
)
def test_visits(bottoms, expected):
    assert visits(bottoms) == expected


@given(st.floats(-9, 109), st.floats(-9, 109))
def test_an_object_is_where_the_middle_of_its_bottom_edge_is(x, y):
    floor = 30 + 1.4 * abs(x - 50)
    if min(abs(x), abs(x - 100), abs(y), abs(y - floor)) > 1e-6:
        is_inside = 0 < x < 100 and 0 < y < floor
        assert Zone("a", NOTCHED).contains((x - 20, y - 300, x + 20, y)) == is_inside


def test_a_zone_outside_the_frame_is_refused(paint):
    with pytest.raises(InvalidRequestError, match=r"point 640,0 of the zone 'a' .* 320x240"):
        next(paint.client.track([IMAGE], zones={"a": [(0, 0), (640, 0), (0, 90)]}))


def test_frames_show_the_visit_that_lasts(paint):
    *frames, red, _ = paint.client.track(videos.passing(), zones=BELOW)
    assert frames[-1].objects[0].visits == (Visit(zone="yard", start=0.167, end=None),)
    assert red.to_dict()["visits"] == [{"zone": "yard", "start": 0.167, "end": 0.633}]


def test_the_verb_times_counts_and_draws_them(paint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["--url", paint.server.grpc_url, "--zone", "=yard=0,100, 150,100, 150,165, 0,165"]
    flags += ["--out=a.csv", "--draw=b.mp4", "--report=a.html", "--classifiers=none"]
    assert run(["track", videos.write("a.mp4", videos.passing()), *flags]) == 0
    *_, heads, every, green, red = map(str.split, capsys.readouterr().out.splitlines())
    assert heads == ["by", "tracks", "=yard", "visits", "=yard", "mean", "s"]
    assert (every[-2:], green[-2:], red[-2:]) == (["1", "0.8"], ["0", "0.0"], ["1", "0.8"])
    row, _ = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert (row["zone.=yard.visits"], row["zone.=yard.seconds"]) == ("1", "0.8")
    assert "<dt>Visits to =yard</dt><dd>1</dd>" in Path("a.html").read_text()
    _, frame = next(videos.played("b.mp4"))
    np.testing.assert_allclose(frame[163:167, 130].max(axis=0)[:2], (255, 255), atol=60)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--zone=0,0,90,0,0,90"], "a zone is a name"),
        (["--zone=a=0,0,90,0,0"], "an x and a y"),
        (["--zone=a=0,0,90,90,90,0,0,90"], "crosses itself"),
        (["--zone=a=0,0,90,0,0,90"] * 2, "two zones are called 'a'"),
    ],
)
def test_wrong_usage(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(["track", "a.mp4", *flags])
    assert message in capsys.readouterr().err
