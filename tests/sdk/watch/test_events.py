"""Which events a site gives, and when."""

import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from PIL import Image

from closeup import AsyncClient, CloseupError, LocalServer
from closeup.watch import Event, WatchJob
from support import sites, videos
from support.checks import until
from support.folders import rows, write
from support.sites import GATE, KINDS


def test_a_track_s_events(paint):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    events = list(paint.client.watch(sites.write(), out="o/events.jsonl", snapshots="snapshots"))
    start, enter, cross, leave, end = events
    assert [each.event for each in events] == KINDS
    assert [each.time for each in events] == pytest.approx([0, 0.5, 0.95, 1.3, 1.9], abs=0.02)
    assert {(x.camera, x.track, x.label) for x in events} == {("gate", 1, "red")}
    assert (cross.line, cross.direction, leave.zone, leave.seconds) == ("entry", "in", "yard", 0.8)
    assert all(before <= each.at <= datetime.now(UTC) for each in events)
    assert (start.classifications, len(end.classifications)) == ({}, 2)
    assert "gate  #1 red left yard after 0.8 s; green: level " in str(leave)

    assert list(map(Event.from_dict, documents := rows("o/events.jsonl"))) == events
    assert list(documents[3]) == [
        *("format", "id", "event", "camera", "time", "at", "track", "label", "box"),
        *("classifications", "zone", "seconds", "snapshot"),
    ]
    assert documents[3]["at"].endswith("Z")
    assert enter.snapshot == f"snapshots/gate/{enter.id}.jpg"
    with Image.open(enter.snapshot) as frame, Image.open(end.snapshot) as best:
        assert frame.getpixel((70, 85)) == pytest.approx((255, 0, 0), abs=20)
        assert (frame.size, best.size) == ((320, 240), pytest.approx((60, 40), abs=3))

    # It appends, and repeats nothing that was delivered.
    assert len(list(paint.client.watch("site.toml", out="o/events.jsonl"))) == 5
    assert len({each["id"] for each in rows("o/events.jsonl")}) == 10


def test_the_async_client_gives_the_same(paint):
    async def collect():
        async with AsyncClient(paint.server.http_url) as client:
            return [each.event async for each in client.watch(sites.write())]

    assert asyncio.run(collect()) == KINDS


def test_each_alert_fires_once_for_the_tracks_that_meet_it(paint):
    frames = [
        videos.scene(red=(40, y, 100, y + 40), green=(200, 20, 260, 60))
        for y in [*range(20, 100, 10), *[100] * 13]
    ]
    videos.write("gate.mp4", frames)
    text = (
        GATE.replace('classes = ["red"]', "")
        + GATE.replace("gate]", "other]")
        + """
        [alerts]
        anything = { cameras = ["gate"] }
        green = { label = "Green", seconds = 1 }
        stays = { cameras = "gate", zone = "yard", seconds = 1 }
        too_long = { zone = "yard", seconds = 3 }
        elsewhere = { zone = "yard", label = "green" }
        unsure = { cameras = "gate", answers = { green = "(none)" } }
    """
    )
    levels = json.dumps([f"level {n}" for n in range(12)])
    text += f'no_green = {{ cameras = "gate", answers = {{ green = {levels} }} }}'
    events = [x for x in paint.client.watch(sites.write(text)) if x.event == "alert"]
    assert sorted((x.alert, x.camera, x.label) for x in events) == [
        ("anything", "gate", "green"),
        ("anything", "gate", "red"),
        ("green", "gate", "green"),
        ("no_green", "gate", "red"),
        ("stays", "gate", "red"),
    ]
    stays, green = (next(x for x in events if x.alert == name) for name in ("stays", "green"))
    assert (green.time, stays.zone, stays.seconds) == (1, "yard", 1)


def test_an_answer_that_changes_in_view_raises_its_alert(paint):
    def red(side, green):
        frame = videos.scene(red=(100, 100, 100 + side, 100 + side))
        frame[100 : 100 + side, 100 : 100 + side, 1] = green
        return frame

    # The later views are the worse ones.
    videos.write(
        "gate.mp4", [red(60, 0)] * 20 + [red(54, 30)] * 30, times=[n / 2 for n in range(50)]
    )
    levels = json.dumps([f"level {n}" for n in range(24, 37)])
    text = f'cameras.gate.source = "gate.mp4"\nalerts.off.answers.green = {levels}'
    (alert,) = (x for x in paint.client.watch(sites.write(text)) if x.event == "alert")
    assert 10 < alert.time <= 19


def test_a_camera_that_fails_is_reported_once_and_harms_no_other(paint, caplog):
    steady, late = videos.free_port(), videos.free_port()
    zone = "zones.all = [0, 0, 320, 0, 320, 240, 0, 240]"
    text = sites.live("steady", steady, zone) + sites.live("late", late, zone)
    with videos.camera(steady), sites.watching(paint.client, text) as run:
        # These come while the track is open.
        until(lambda: run.kinds("steady") == ["start", "enter"])
        until(lambda: run.kinds("late") == ["camera_down"])
        with videos.camera(late):
            until(lambda: run.kinds("late")[1:] == ["camera_up", "start", "enter"])
        until(lambda: run.kinds("late")[4:] == ["leave", "end", "camera_down"])
    assert run.kinds("steady") == ["start", "enter", "leave", "end"]
    assert "Connection refused" in run.events[0].reason
    assert "s3cret" not in caplog.text + str(run.events)
    start, *_, end = (each for each in run.events if each.camera == "steady")
    assert (end.at - start.at).total_seconds() == pytest.approx(end.seconds, abs=1)

    # The next run takes back what this one said last.
    with videos.camera(late), sites.watching(paint.client, sites.live("late", late)) as run:
        until(lambda: run.kinds("late") == ["camera_up", "start"])


def test_a_late_camera_is_held_to_its_frame_too(paint):
    port = videos.free_port()
    text = sites.live("gate", port, "lines.l = [0, 120, 640, 120]")
    with sites.watching(paint.client, text) as run:
        until(lambda: run.kinds() == ["camera_down"])
        with videos.camera(port):
            until(lambda: "lies outside the frame" in str(run.events[-1].reason))
    assert set(run.kinds()) == {"camera_down"}


def test_a_camera_outlasts_a_server_that_fails(paint, monkeypatch):
    monkeypatch.setattr("closeup._transport.retries.RESTART_SECONDS", 0)
    port = videos.free_port()
    with videos.camera(port), sites.watching(paint.client, sites.live("gate", port)) as run:
        until(lambda: run.kinds() == ["start"])
        with paint.draining():
            until(lambda: run.kinds() == ["start", "end", "camera_down"])
        until(lambda: run.kinds()[3:] == ["camera_up", "start"])
    assert [each.track for each in run.events if each.event == "start"] == [1, 2]


def test_a_file_that_fails_is_reported_and_the_run_still_ends(paint):
    job = WatchJob(sites.write(GATE + '[cameras.gone]\nsource = "gone.mp4"'))
    assert sorted(each.event for each in job.events(paint.client)) == sorted(
        [*KINDS, "camera_down"]
    )
    assert "gone.mp4 can't be opened" in job.failed["gone"]


def test_a_second_run_is_refused(paint):
    with sites.watching(paint.client, sites.live("gate", videos.free_port())):
        with pytest.raises(CloseupError, match=r"Another run is writing to site\.toml\.outbox"):
            next(paint.client.watch("site.toml"))


def test_a_caller_that_leaves_loses_no_event_and_no_thread_stays(paint):
    paint.client.describe()
    threads = set(threading.enumerate())
    for first in paint.client.watch(sites.write()):  # noqa: B007
        break
    until(lambda: not {x for x in threading.enumerate() if x.name == "closeup"} - threads)
    again, *rest = paint.client.watch("site.toml")
    assert (again, [each.event for each in rest].count("end")) == (first, 2)


def test_snapshots_keep_to_their_limit_and_to_their_folder(paint):
    mine = write(f"s/old/{'0' * 32}.jpg", b"mine")
    text = "limits.snapshots_mib = 0.008\n" + GATE.replace("cameras.gate", 'cameras."../a/b"')
    for _ in range(2):
        events = list(paint.client.watch(sites.write(text), snapshots="s"))
    kept = set(Path("s").glob("*/*")) - {mine}
    assert Path(events[-1].snapshot) in kept < {Path(each.snapshot) for each in events}
    assert sum(each.stat().st_size for each in kept) <= 0.008 * 2**20
    assert (mine.read_bytes(), {each.parent.name for each in kept}) == (b"mine", {"%2E.%2Fa%2Fb"})


def test_an_event_goes_out_without_its_snapshot_if_that_fails(paint, caplog):
    write("s/gate", b"in the way")
    events = list(paint.client.watch(sites.write(), snapshots="s"))
    assert [(each.event, each.snapshot) for each in events] == [(kind, None) for kind in KINDS]
    assert caplog.text.count("Events go without snapshots") == 1


def test_time_beside_a_zone_raises_no_alert(paint):
    bottoms = [96] * 4 + [102] + [96] * 15
    videos.write("gate.mp4", [videos.scene(red=(40, y - 60, 100, y)) for y in bottoms])
    site = sites.write(GATE + '[alerts.stays]\nzone = "yard"\nseconds = 1')
    assert [each.event for each in paint.client.watch(site)] == ["start", "enter", "leave", "end"]


def test_a_run_fails_when_its_own_server_is_gone(paint_config):
    site = sites.write(sites.live("away", videos.free_port()))
    with LocalServer(paint_config).connect() as client:
        events = client.watch(site)
        assert next(events).event == "camera_down"
        client._running_server._guardian.kill()
        with pytest.raises(CloseupError, match="supervisor was killed"):
            list(events)
