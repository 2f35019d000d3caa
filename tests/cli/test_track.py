"""`closeup track`."""

import csv
import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from PIL import Image

from closeup_cli.main import run
from support import videos
from support.checks import until
from support.file_server import serving, tls_context

LINE = "--line=0,120,320,120"


@pytest.fixture
def track(paint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    videos.write("a.mp4", videos.passing())
    return lambda *arguments: run(["track", "--url", paint.server.grpc_url, *arguments])


def documents(text):
    return list(map(json.loads, text.splitlines()))


def test_the_tracks_and_the_table(track, capsys):
    assert track("a.mp4", LINE, "--classifiers", "green") == 0
    first, second, *table = capsys.readouterr().out.splitlines()
    assert first.startswith("a.mp4  #1 red from 0.0 to 1.9 s; green: level ")
    assert second.endswith("; line 0: out at 0.9 s")
    assert table[:6] == [
        "",
        "a.mp4  20 frames in 1.9 s",
        "  by                tracks  in  out",
        "         all        2       1   1",
        "  label  green      1       0   1",
        "  label  red        1       1   0",
    ]
    assert [row.split()[:2] + row.split()[3:] for row in table[6:]] == [
        ["green", "level", "1", "1", "0"],
        ["green", "level", "1", "0", "1"],
    ]


def test_json_csv_and_crops(track, capsys):
    Path("a.mp4").rename("=a.mp4")
    assert track("=a.mp4", "./=a.mp4", LINE, "--json", "--out", "o/a.csv", "--crops", "c") == 0
    red, green = documents(capsys.readouterr().out)
    assert list(red) == [
        *("format", "source", "track", "label", "class_id", "start", "end", "frames"),
        *("best", "classifications", "crossings", "visits"),
    ]
    assert list(red["best"]) == ["time", "box", "score"]
    time = pytest.approx(0.95, abs=0.02)
    assert green["crossings"] == [{"line": 0, "time": time, "direction": "out"}]
    row, _ = csv.DictReader(Path("o/a.csv").read_text().splitlines())
    cells = [row[x] for x in ("source", "label", "line0.in", "line0.out", "red.label")]
    assert cells == ["'=a.mp4", "red", "1", "0", red["classifications"]["red"][0]["label"]]
    assert float(row["y1"]) == red["best"]["box"][1]
    with Image.open("c/red/=a.1.crop.jpg") as crop:
        assert crop.size == pytest.approx((60, 40), abs=3)
        assert crop.getpixel((30, 20)) == pytest.approx((255, 0, 0), abs=8)


def test_a_video_that_finds_no_room_is_not_claimed(paint, tmp_path):
    videos.write(tmp_path / "a.mp4", videos.noise(10))
    command = [sys.executable, "-m", "closeup", "track", "a.mp4", "--draw", "b.mp4"]
    done = subprocess.run(
        [*command, "--url", paint.server.grpc_url, "--classifiers=red"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert done.returncode == 1
    assert "The video was not written" in done.stderr
    assert "video is in" not in done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["a.mp4"]


def test_ca_file_is_for_the_sources_too(track, capsys, caplog):
    (authority := trustme.CA()).cert_pem.write_to_path("ca.pem")
    with serving(Path.cwd(), tls_context(authority.issue_cert("127.0.0.1"))) as server:
        url = f"{server.url}/a.mp4?jwt=s3cret"
        assert track(url) == 1
        assert track(url, "--ca-file=ca.pem", "--json", "--crops=c", "--report=a.html") == 0
    printed = capsys.readouterr()
    assert {x["source"] for x in documents(printed.out)} == {f"{server.url}/a.mp4?jwt=***"}
    files = str(list(Path().rglob("*")))
    assert "s3cret" not in printed.err + caplog.text + Path("a.html").read_text() + files


@pytest.mark.parametrize(
    "flags",
    [
        ["--line", "0,0.5,1,0.5"],
        ["--fps", "0"],
        ["--out", "a.mp4"],
        ["--draw", "out/"],
        ["--url", "grpc://127.0.0.1:1", "--names", "a,b"],
        ["--fps", "rtsp://user:s3cret@camera"],
        ["--json", "rtsp://user:s3cret@camera", "--jsno"],
    ],
)
def test_wrong_usage(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(["track", "a.mp4", *flags])
    assert "s3cret" not in capsys.readouterr().err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_the_open_tracks_and_leaves_whole_files(paint, tmp_path, stop):
    port = videos.free_port()
    command = [sys.executable, "-m", "closeup", "track", f"http://user:s3cret@127.0.0.1:{port}"]
    command += ["--url", paint.server.grpc_url, "--out", "a.jsonl", "--draw", "a.mp4"]
    command += ["--report", "a.html"]
    # The tests themselves may run under nohup.
    command = ["env", "--default-signal=HUP", *command]
    before = paint.counts("network_red")[0]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with videos.camera(port), subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            until(lambda: paint.counts("network_red")[0] > before)
            process.send_signal(stop)
            printed, _ = process.communicate(timeout=100)
        finally:
            process.kill()
    assert process.returncode == 130
    (found,) = documents((tmp_path / "a.jsonl").read_text())
    assert found["classifications"]["red"]
    assert len(list(videos.played(tmp_path / "a.mp4"))) == found["frames"]
    assert f"{found['frames']} frames in" in printed
    page = (tmp_path / "a.html").read_text()
    assert "<dt>Tracks</dt><dd>1</dd>" in page
    assert "s3cret" not in printed + str(found) + page


def test_without_the_extra(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "av", None)
    assert run(["track", "a.mp4"]) == 1
    assert "needs the [video] extra" in caplog.text


def test_a_source_that_fails_gives_the_status_1(track, caplog):
    assert track("missing.mp4", "a.mp4", "--out=a.jsonl", "--fps=3", "--classifiers=none") == 1
    assert "closeup: missing.mp4 does not exist" in caplog.text
    assert [each["frames"] for each in documents(Path("a.jsonl").read_text())] == [6, 6]
