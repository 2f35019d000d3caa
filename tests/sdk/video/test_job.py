"""What a `VideoJob` reports and writes."""

import base64
import io
import re
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import attrs
import numpy as np
import pytest
from PIL import Image

from closeup import CloseupError, Track, TrackedFrame, TrackedObject
from closeup._outputs.video_file import VideoWriter
from closeup._sources.frames import FrameSampler
from closeup._tracking.tracker import SourceTracker
from closeup.video import Counts, Line, Tracker, VideoJob
from support import cascades, videos
from support.folders import rows
from support.videos import played

LINES = [(0, 120, 320, 120)]
SHOWN = {"source": "", "time": 0, "dropped": 0, "duration": None}


@pytest.fixture
def track(paint, tmp_path, monkeypatch):
    """Runs a job beside a.mp4. Keywords that aren't the job's go to `run`."""
    monkeypatch.chdir(tmp_path)
    videos.write("a.mp4", videos.passing())

    def run(*sources, server=paint.client, **keywords):
        own = {x: keywords.pop(x) for x in attrs.fields_dict(VideoJob) if x in keywords}
        return VideoJob(sources, **own).run(server, **keywords)

    return run


def test_it_counts_and_reports_and_prints_nothing(track, capfd):
    events, steps = [], []
    summary = track(
        "a.mp4", lines=LINES, out="a.csv", on_event=events.append, on_progress=steps.append
    )
    counts = summary.counts["a.mp4"]
    assert (counts.frames, counts.tracks(), counts.tracks("red"), counts.tracks("blue")) == (
        20,
        2,
        1,
        0,
    )
    assert [counts.crossings(way, label="red") for way in ("in", "out")] == [1, 0]
    assert Counter(map(type, events)) == {TrackedFrame: 20, Track: 2}
    assert [(x.task, x.done, x.total, x.has_ended) for x in steps[-2:]] == [
        ("a.mp4", 1.9, 2, False),
        ("a.mp4", 1.9, 2, True),
    ]
    assert (summary.written, summary.failed) == ([("tracks", Path("a.csv"))], {})
    assert capfd.readouterr() == ("", "")


def test_stop_ends_a_camera_s_tracks(track):
    port, stop = videos.free_port(), threading.Event()

    def stop_when_tracked(event):
        if isinstance(event, TrackedFrame) and event.objects:
            stop.set()

    with videos.camera(port):
        source = f"http://user:s3cret@127.0.0.1:{port}"
        summary = track(source, out="a.jsonl", stop=stop, on_event=stop_when_tracked)
    assert [each["label"] for each in rows("a.jsonl")] == ["red"]
    assert "s3cret" not in repr(summary) + repr(VideoJob(source))


def test_the_report(track):
    Path("a.mp4").rename("<b>#.mp4")
    assert list(track("<b>#.mp4", "gone.mp4", lines=LINES, report="o/a.html").failed) == [
        "gone.mp4"
    ]
    page = Path("o/a.html").read_text()
    totals = dict(re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page))
    assert totals == {"Tracks": "2", "Line 0 in": "1", "Line 0 out": "1", "Failures": "1"}
    assert "&lt;b&gt;#.mp4  20 frames in 1.9 s" in page
    assert re.search(r'href="../%3Cb%3E%23.mp4#t=(\d\.\d)".*?#1 at \1 s, line 0 in', page)
    assert "does not exist" in page
    assert re.findall(r"<h3><span>(.*?)</span><small>1<", page)[:2] == ["line 0 in", "line 0 out"]
    red, green, *_ = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))).mean(axis=(0, 1))
        for each in re.findall(r'base64,(.*?)"', page)
    )
    np.testing.assert_allclose([red, green], [(255, 0, 0), (0, 255, 0)], atol=50)


def test_the_drawn_video_keeps_its_times_and_colours(track):
    times = [0, 0.1, 0.15, 0.4, 0.45]
    videos.write("b.mp4", videos.passing()[5:10], times, turned={"degrees": 180})
    assert track("b.mp4", lines=[(0, 200, 320, 200)], draw="out/b.mp4").written == [
        ("video", Path("out/b.mp4"))
    ]
    file = Path("out/b.mp4").read_bytes()
    assert file.index(b"moov") < file.index(b"mdat")
    drawn = list(played("out/b.mp4"))
    assert [time for time, _ in drawn] == pytest.approx(times)
    plain, boxed = (videos.passing()[5 + n][::-1, ::-1] - drawn[n][1].astype(int) for n in (0, 4))
    # Above the line, nothing is drawn until a track is confirmed.
    assert np.abs(plain[:170]).mean(axis=(0, 1)).max() < 8
    assert (np.abs(boxed[:170]) > 60).mean() > 0.02 + (np.abs(plain[:170]) > 60).mean()
    assert drawn[0][1][200, 300, 1:].min() > 200


def test_the_drawn_counts_stay_in_the_frame_and_clear_of_labels(tmp_path):
    def last_frame(line, objects):
        movie = VideoWriter(tmp_path / "a.mp4", [Line(*line)], [], None)
        movie.add(TrackedFrame(image=videos.scene(), objects=objects, **SHOWN))
        movie.close()
        ((_, frame),) = played(tmp_path / "a.mp4")
        return frame.astype(int)

    def black(frame):
        return (frame.max(axis=2) < 40).sum()

    middle = last_frame((0, 120, 320, 120), [])
    assert black(last_frame((0, 2, 320, 2), [])) == pytest.approx(black(middle), rel=0.1)
    # Its label would go above it, where the counts are.
    answers = {"label": "car", "class_id": 0, "score": 0.9, "classifications": {}}
    car = TrackedObject(track=1, box=(10, 150, 40, 180), **answers)
    labelled = last_frame((0, 120, 320, 120), [car])
    assert np.abs(labelled - middle)[:144].max(axis=2).mean() < 1


def test_the_frames_of_several_sources_share_batches(track, patient):
    sources = []
    for colour in ("red", "green"):
        Path(colour).mkdir()
        frames = [videos.scene(**{colour: (40, 40, 100, 100)})] * 4
        sources.append(str(videos.write(f"{colour}/a.mp4", frames)))
    before = patient.counts("detector")
    track(*sources, server=patient.client, concurrency=1, out="a.jsonl", draw="d.mp4")
    inferences, executions, _ = patient.counts("detector") - before
    assert executions <= inferences - 2
    found = {(x["source"], x["label"], x["track"]) for x in rows("a.jsonl")}
    assert found == {("red/a.mp4", "red", 1), ("green/a.mp4", "green", 1)}
    assert [len(list(played(x))) for x in ("d-a.mp4", "d-a-2.mp4")] == [4, 4]


def test_a_cut_video_gives_its_tracks_and_harms_no_other(track, caplog):
    whole = videos.write("whole.avi", videos.passing(), codec="mpeg4")
    Path("cut.avi").write_bytes(Path(whole).read_bytes()[:-3000])
    failed = track("cut.avi", "missing.mp4", "a.mp4", out="a.jsonl").failed
    tracks = rows("a.jsonl")
    assert Counter(each["source"] for each in tracks) == {"a.mp4": 2, "cut.avi": 2}
    end = next(each["end"] for each in tracks if each["source"] == "cut.avi")
    assert f"cut.avi can't be read past {end:.1f} s" in failed["cut.avi"]
    assert failed["missing.mp4"] == "missing.mp4 does not exist"


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("a.mp4", {"draw": "./a.mp4"}, "would overwrite a file that this run reads"),
        ("a.mp4", {"classes": "rod"}, "unknown name"),
        ("a.mp4", {"lines": [(0, 540, 1920, 540)]}, "lies outside the frames"),
        ("a.mp4", {"crops": "a.mp4/crops"}, "Can't write to a.mp4/crops"),
        (".", {}, "is a folder"),
        ("rtsp:/user:s3cret@camera", {}, "rtsp:/***@camera does not exist"),
    ],
)
def test_a_mistake_leaves_earlier_results_alone(track, source, arguments, message):
    files = [Path("a.csv"), Path("a.html")]
    for each in files:
        each.write_text("earlier")
    try:
        (said,) = track(source, out="a.csv", report="a.html", **arguments).failed.values()
    except CloseupError as error:
        said = str(error)
    assert message in said
    assert {each.read_text() for each in files} == {"earlier"}


@pytest.mark.parametrize(
    "words",
    [
        "draw a.mp4 b.mp4",
        "draw a.mp4 b.mp4 ours.mp4",
        "draw ours.mp4 file://{folder}/ours.mp4",
        "draw ours.mp4 lists/outer.ffconcat",
        "draw ours.mp4 lists/a.m3u8",
        "out link.csv b.mp4",
        "report link.html b.mp4",
    ],
)
def test_no_output_replaces_a_source_or_a_user_s_video(track, words):
    output, path, *sources = words.format(folder=Path.cwd()).split()
    Path("b.mp4").write_bytes(Path("a.mp4").read_bytes())
    with closing(VideoWriter(Path("ours.mp4"), [], [], None)) as movie:
        movie.add(TrackedFrame(image=videos.scene(), objects=[], **SHOWN))
    Path("lists").mkdir()
    Path("lists/outer.ffconcat").write_text("ffconcat version 1.0\nfile 'in'\\ ner.txt\n")
    Path("lists/in ner.txt").write_text("ffconcat version 1.0\nfile ../ours.mp4\n")
    Path("lists/a.m3u8").write_text("#EXTM3U\n#EXTINF:1,\n../ours.mp4\n")
    for suffix in ("csv", "html"):
        Path(f"link.{suffix}").symlink_to("a.mp4")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    with pytest.raises(CloseupError, match="would overwrite"):
        track(*sources, **{output: path})
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_a_run_replaces_its_own_video_and_crops_and_no_others(track):
    Path("other").mkdir()
    Path("other/a.mp4").write_bytes(Path("a.mp4").read_bytes())
    for source in ("a.mp4", "a.mp4", "other/a.mp4"):
        assert not track(source, draw="b.mp4", crops="c", fps=3, classifiers="red").failed
    assert {each.name for each in Path("c/red").iterdir()} == {"a.1.crop.jpg", "a-2.1.crop.jpg"}


def test_the_table_says_when_dropped_frames_spoil_the_counts(paint):
    counts = Counts("camera", 1, paint.client.describe())
    for number in range(40):
        frame = TrackedFrame(image=videos.scene(), objects=[], **SHOWN)
        counts.add(replace(frame, time=number / 5, dropped=5 * number))
    assert "counts can't be trusted. --fps 4 would hold" in str(counts)


@pytest.mark.parametrize(
    ("name", "width", "heights", "crossings"),
    [
        ("road.mp4", 640, range(160, 352, 10), {"in": 8}),
        ("cars_from_above.mp4", 768, range(6, 432, 30), {"in": 2, "out": 2}),
    ],
)
@pytest.mark.usefixtures("yolox_file")
def test_real_vehicles_are_counted_at_every_line(
    data, default_server, monkeypatch, name, width, heights, crossings
):
    def step(tracker, frame, objects):
        """Every frame's detections also serve a second run, at 10 frames a second."""
        if tracker is not slower._tracker and objects is not None and sampler.keeps(frame.time):
            slow.extend(
                x for x in slower.update(frame.time, frame.pixels, objects) if isinstance(x, Track)
            )
        return original(tracker, frame, objects)

    lines, sampler, original = (
        [(0, y, width, y) for y in heights],
        FrameSampler(10),
        SourceTracker.step,
    )
    slower, slow, tracks = Tracker(lines), [], []
    monkeypatch.setattr(SourceTracker, "step", step)
    with cascades.connect(default_server) as served:
        before = served.counts("network_imagenet")[0]
        job = VideoJob(data / "videos" / name, lines=lines)
        job.run(
            served.client, on_event=lambda x: isinstance(x, Track) and tracks.append(x.to_dict())
        )
        classified = served.counts("network_imagenet")[0] - before
    expected = {(n, way): count for n in range(len(lines)) for way, count in crossings.items()}
    for run_tracks in (tracks, [each.to_dict() for each in slow + slower.finish()]):
        crossed = [each["crossings"] for each in run_tracks if each["crossings"]]
        assert Counter((x["line"], x["direction"]) for own in crossed for x in own) == expected
        assert len(crossed) == sum(crossings.values())
    assert all("imagenet" in each["classifications"] for each in tracks if each["label"] == "car")
    assert classified <= 5 * len(tracks)
