"""`closeup watch`."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from closeup_cli.main import run
from support import sites, videos
from support.folders import rows


@pytest.fixture
def url(paint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return f"--url={paint.server.grpc_url}"


def test_the_flags_and_the_lines(url, capsys):
    assert run(["watch", sites.write(), url, "--out=a.jsonl", "--snapshots=s", "--outbox=o"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith("  gate  #1 red appeared")
    assert all(Path(each["snapshot"]).is_file() for each in rows("a.jsonl"))
    assert (Path("o").is_file(), Path("site.toml.outbox").exists()) == (True, False)


@pytest.mark.parametrize(
    ("rest", "message"), [("fps = -1", "is not valid"), ('[cameras.b]\nsource = "b.mp4"', "b.mp4")]
)
def test_a_mistake_or_a_file_that_fails_gives_the_status_1(url, caplog, rest, message):
    assert run(["watch", sites.write(sites.GATE + rest), url]) == 1
    assert message in caplog.text


def test_sigterm_ends_the_open_tracks(url):
    port = videos.free_port()
    command = [sys.executable, "-m", "closeup", "watch", sites.write(sites.live("a", port)), url]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        videos.camera(port),
        subprocess.Popen([*command, "--json", "--port=0", "--out=a.jsonl"], **pipes) as process,
    ):
        try:
            assert json.loads(process.stdout.readline())["event"] == "start"
            process.send_signal(signal.SIGTERM)
            printed, said = process.communicate(timeout=100)
        finally:
            process.kill()
    assert (json.loads(printed.splitlines()[-1])["event"], process.returncode) == ("end", 0)
    assert [each["event"] for each in rows("a.jsonl")] == ["start", "end"]
    assert said.startswith("Watching. Ctrl-C stops it. The page is at http://127.0.0.1:")
