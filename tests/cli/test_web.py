"""`closeup web` as a process, with its own server."""

import re
import socket
import subprocess
import sys

import psutil
import pytest
import requests

from closeup_cli.main import parse, run
from support import cascades, photos


def test_it_serves_curl_on_loopback_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(photos.painted((640, 640), red=(64, 64, 128, 128)))
    command = [sys.executable, "-m", "closeup", "web", "--port=0", "--file-mib=100"]
    config = cascades.write_config(tmp_path)
    # A fused detector without classifiers starts soonest.
    config.write_text('layout = "fused"' + config.read_text().partition("[classifiers")[0])
    command += ["--config", config, "--allow-origin=HTTP://App.example:80/"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            curl = process.stdout.readline().split()
            assert b'"label":"red"' in subprocess.check_output([*curl, "--silent"], cwd=tmp_path)
            origin = {"Origin": "http://app.example"}
            large = (tmp_path / "photo.jpg").read_bytes().ljust(65 << 20, b"\0")
            assert requests.post(f"{address}/predict", large, headers=origin).ok
            response = requests.post(f"{address}/predict", bytes(101 << 20))
            assert (response.status_code, "may have 100 MiB" in response.text) == (413, True)
            own = psutil.Process(process.pid)
            assert {each.laddr.ip for each in own.net_connections() if not each.raddr} == {
                "127.0.0.1"
            }
            family = own.children(recursive=True)
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
    assert not psutil.wait_procs(family, timeout=60)[1]


def test_a_taken_port(caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["web", f"--port={taken.getsockname()[1]}"]) == 1
    assert "Address already in use. See --port" in caplog.text


@pytest.mark.parametrize(
    "flags",
    ["--allow-origin=localhost:5173", "--allow-origin=http://a.example/app", "--classes=cat"],
)
def test_wrong_usage(flags):
    with pytest.raises(SystemExit, match="2"):
        parse(["web", flags])
