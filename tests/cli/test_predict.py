"""`closeup predict`."""

import json
import logging
import os
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from closeup_cli.main import run
from support import mounts, photos
from support.folders import contents, put, rows

PHOTO = photos.painted((640, 480), red=(100, 200, 300, 400))


@pytest.fixture
def predict(paint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(PHOTO)
    return lambda *arguments: run(["predict", "--url", paint.server.grpc_url, *arguments])


def test_the_table(predict, tmp_path, capsys):
    (tmp_path / "grey\x1b.png").write_bytes(photos.painted((30, 20)))
    assert predict("a.png", "grey\x1b.png") == 0
    assert capsys.readouterr().out.splitlines() == [
        "a.png  640x480  1 object",
        "  object  score  box                  green         red",
        "  red     0.90    100  200  300  400  level 0 0.72  level 255 0.72",
        "",
        "grey\\x1b.png  30x20  nothing found",
        "",
    ]


def test_bad_files_are_reported_and_the_rest_go_on(predict, tmp_path, capsys, caplog):
    (tmp_path / "cut.jpg").write_bytes(photos.cut_short())
    assert predict("cut.jpg", "missing.jpg", "a.png", "--json") == 1
    assert json.loads(capsys.readouterr().out)["file"] == "a.png"
    assert "cut.jpg: image_truncated: " in caplog.text
    assert "missing.jpg: No such file" in caplog.text


def test_a_terminal_without_accents(paint, tmp_path, monkeypatch):
    (tmp_path / "café.png").write_bytes(PHOTO)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "closeup", "predict", "--url", paint.server.grpc_url, "."]
    assert subprocess.check_output(command, cwd=tmp_path).startswith(b"caf\\xe9.png  640x480")


def test_model_names_the_cascade(predict, caplog):
    assert predict("a.png", "--model", "closeup") == 0
    assert predict("a.png", "--model", "other") == 1
    assert "'other'" in caplog.text


def test_over_http_with_parameters(predict, paint, capsys):
    flags = ["--url", paint.server.http_url, "--classifiers", "red", "--top-k", "2", "--json"]
    assert predict("a.png", *flags) == 0
    (found,) = json.loads(capsys.readouterr().out)["objects"]
    assert {name: len(x) for name, x in found["classifications"].items()} == {"red": 2}


def test_only_the_detector_runs_with_classifiers_none(predict, capsys):
    assert predict("a.png", "--classifiers", "none", "--json", "--sort", "sorted") == 0
    (found,) = json.loads(capsys.readouterr().out)["objects"]
    assert (found["label"], found["classifications"]) == ("red", {})
    assert Path("sorted/red/a.png").is_file()


def test_photos_without_the_class_are_counted_and_named(predict, caplog):
    caplog.set_level(logging.INFO)
    Path("b.png").write_bytes(photos.painted((64, 64), blue=(0, 0, 32, 32)))
    Path("c.png").write_bytes(photos.painted((64, 64)))
    assert predict(".", "--classes", "red") == 0
    assert caplog.messages[-2].splitlines()[:3] == [
        "No red was found in 2 photos. There the detector saw:",
        "  blue: b.png",
        "  nothing: c.png",
    ]


def test_a_wrong_parameter_is_reported_once_and_spares_earlier_results(predict, caplog):
    Path("r.csv").write_text("earlier")
    assert predict("a.png", "a.png", "--classes", "gren") == 1
    assert predict("a.png", "--classes", "gren", "--out", "r.csv") == 1
    assert (caplog.text.count("did you mean 'green'"), Path("r.csv").read_text()) == (2, "earlier")


@pytest.mark.parametrize("how", ["Ctrl-C", "hangup", "closed pipe"])
def test_it_writes_as_it_goes_and_ends_cleanly(paint, tmp_path, how):
    (tmp_path / "a.png").write_bytes(PHOTO)
    for n in range(1999):
        (tmp_path / f"{n}.png").hardlink_to(tmp_path / "a.png")
    command = [sys.executable, "-m", "closeup", "predict", "--url", paint.server.grpc_url]
    command += ["--format", "coco", "."]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # The tests themselves may run under nohup.
    command = ["env", "--default-signal=HUP", *command]
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        start = process.stdout.readline() + process.stdout.readline()
        if how != "closed pipe":
            process.send_signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGHUP)
            assert 1 <= len(json.loads(start + process.stdout.read())) < 2000
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141 if how == "closed pipe" else 130)


def test_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        run(["--version"])
    assert capsys.readouterr().out.startswith("closeup 0.")


@pytest.fixture
def apart(predict, paint):
    """Runs a job as a process, behind a prefix."""
    command = [sys.executable, "-m", "closeup", "predict", "--url", paint.server.grpc_url]
    return lambda prefix, *flags: subprocess.run(
        [*prefix, *command, *flags], capture_output=True, text=True
    )


@pytest.fixture
def bound_by_modes():
    """Root reads and writes anything, unless it gives that up."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs a user whom file modes bind")
    return prefix


def test_folders_that_cannot_be_read_are_reported_and_the_rest_go_on(apart, bound_by_modes):
    modes = {"in/closed": 0o000, "in/listed only": 0o444, "in/open": 0o755}
    for folder, mode in modes.items():
        put(f"{folder}/a.png").parent.chmod(mode)
    ran = apart(bound_by_modes, "in", "--json", "--crops", "cut")
    for folder in modes:
        Path(folder).chmod(0o755)

    assert (ran.returncode, json.loads(ran.stdout)["file"]) == (1, "in/open/a.png")
    assert ran.stderr.splitlines() == [
        "in/closed: Permission denied",
        "in/listed only/a.png: Permission denied",
        "The crops are in cut",
        "Files: 1 done, 2 failed.",
    ]


def test_a_read_only_destination_is_named(apart, bound_by_modes):
    put("a.png")
    Path("kept").mkdir(0o555)
    ran = apart(bound_by_modes, "a.png", "--out", "kept/r.csv")
    assert ran.stderr == "closeup: Can't write to kept/r.csv: Permission denied.\n"


@pytest.mark.parametrize("flags", [["--out", "small/r.csv"], ["--out=r.csv", "--draw", "small"]])
def test_a_full_disk_ends_the_job_once_and_it_can_go_on(apart, predict, tmp_path, flags):
    for n in range(30):
        put(f"in/{n}.png")
    Path("small").mkdir()
    ran = apart(mounts.with_tmpfs(tmp_path / "small", "8k"), "in", *flags)
    assert ran.returncode == 1
    assert ran.stderr.count("No space") == 1
    assert "r.csv is unfinished. To go on, run this command with --resume.\nFiles: " in ran.stderr
    assert ran.stderr.endswith(f"Can't write to {flags[-1]}: No space left on device.\n")
    assert predict("in", *flags, "--resume") == 0
    assert len(rows(flags[-1] if len(flags) == 2 else "r.csv")) == 30


def test_every_output_has_its_flag(predict, caplog):
    caplog.set_level(logging.INFO)
    flags = "--out=r.txt --format=csv --draw=d --crops=c --crops-by=red --report=r.html"
    assert predict("a.png", *flags.split(), "--sort=s", "--sort-by=detector", "--link") == 0
    assert {"d/a.closeup.jpg", "c/level 255/a.1.crop.jpg", "r.html"} < set(contents())
    assert (Path("s/red/a.png").is_symlink(), "file,build" in Path("r.txt").read_text()) == (1, 1)
    assert caplog.messages[-1] == "The sorted photos are in s"
    assert predict("a.png", "--out=r.jsonl") == predict("a.png", "--out=r.jsonl", "--resume") == 0
    assert caplog.messages[-1] == "Files: 1 done before."


def test_a_terminal_shows_a_bar(predict, paint):
    window, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "closeup", "predict", "a.png", "--url", paint.server.grpc_url]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"/1 photos" in os.read(window, 4096)
    for descriptor in (window, terminal):
        os.close(descriptor)
