"""The catalogue's downloads, from a server on loopback."""

import base64
import hashlib
import os
import subprocess
import sys
import threading
import time
import tomllib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from closeup_cli.main import run
from closeup_server.errors import ConfigError, DownloadError
from closeup_server.files import folders
from closeup_server.networks.downloads import Download, fetch
from closeup_server.networks.hugging_face import HubFile

WEIGHTS = bytes(range(256)) * 4000
REVISION = "a" * 40
PATH = f"/org/net/resolve/{REVISION}/model.onnx"
DOWNLOAD = Download(
    "net_a.onnx", HubFile("org/net", REVISION, "model.onnx"), hashlib.sha256(WEIGHTS).hexdigest()
)


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        self.server.headers.append(self.headers)
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(WEIGHTS))
        if self.server.is_hub:
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("ETag", DOWNLOAD.sha256)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.first.pop() if self.server.first else self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.headers, server.is_hub = [], [], True
        server.status, server.first, server.body = 200, [], WEIGHTS
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("CLOSEUP_MODELS", raising=False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_with_the_user_s_token(mirror):
    path = fetch(DOWNLOAD)
    assert [fetch(DOWNLOAD)] == [path] == list((folders.cache() / "downloads").iterdir())
    assert (path.name, path.read_bytes()) == ("net_a.onnx", WEIGHTS)
    assert mirror.requests == [("HEAD", PATH), ("GET", PATH)]
    assert {each["Authorization"] for each in mirror.headers} == {"Bearer hf_test"}


def test_another_host_s_file_comes_with_progress_and_gets_no_token(mirror, capsys):
    download = replace(DOWNLOAD, source=f"http://127.0.0.1:{mirror.server_port}/net")
    assert fetch(download).read_bytes() == WEIGHTS
    assert "100%" in capsys.readouterr().err
    assert (mirror.requests, mirror.headers[0]["Authorization"]) == ([("GET", "/net")], None)


def test_a_mirror_may_be_a_plain_file_server(mirror):
    mirror.is_hub = False
    assert fetch(DOWNLOAD).read_bytes() == WEIGHTS


def test_a_broken_transfer_is_tried_again_and_no_password_is_logged(mirror, monkeypatch, caplog):
    monkeypatch.setenv("HF_ENDPOINT", f"http://me:se%40cret@127.0.0.1:{mirror.server_port}")
    mirror.first = [b"cut", b"cut"]
    caplog.set_level("DEBUG")
    caplog.set_level("DEBUG", "huggingface_hub")
    assert fetch(DOWNLOAD).read_bytes() == WEIGHTS
    login = base64.b64encode(b"me:se@cret").decode()
    assert [each["Authorization"] for each in mirror.headers] == [f"Basic {login}"] * 4
    assert PATH in caplog.text
    assert "cret" not in caplog.text


def test_offline_only_the_cache_is_used(mirror, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError, match="HF_HUB_OFFLINE is set"):
        fetch(DOWNLOAD)
    # Where every version has kept it.
    (cached := folders.cache() / "downloads/net_a.onnx").write_bytes(WEIGHTS)
    assert (fetch(DOWNLOAD), mirror.requests) == (cached, [])


@pytest.mark.usefixtures("mirror")
def test_without_a_network_it_fails_at_once(monkeypatch, closed_port):
    monkeypatch.setenv("HF_ENDPOINT", f"http://me:secret@127.0.0.1:{closed_port}")
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waited for a retry"))
    with pytest.raises(DownloadError, match="the connection failed") as raised:
        fetch(DOWNLOAD)
    assert f"save https://huggingface.co{PATH} as net_a.onnx" in str(raised.value)
    assert "secret" not in str(raised.value)


def test_the_hub_s_telemetry_is_off():
    program = (
        "import closeup_server, huggingface_hub.constants as c; print(c.HF_HUB_DISABLE_TELEMETRY)"
    )
    variables = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables) == b"True\n"


@pytest.mark.usefixtures("mirror")
def test_a_damaged_copy_is_replaced():
    fetch(DOWNLOAD).write_bytes(WEIGHTS[::-1])
    assert fetch(DOWNLOAD).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (403, b"", "answered 403"),
        (200, WEIGHTS[::-1], "wrong SHA-256"),
        (200, b"cut", "connection"),
    ],
    ids=["refused", "other bytes", "cut short"],
)
def test_a_bad_download_is_not_kept(mirror, monkeypatch, status, body, cause):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    mirror.status, mirror.body = status, body
    with pytest.raises(DownloadError, match=f"{cause}.*\n.*CLOSEUP_MODELS"):
        fetch(DOWNLOAD)
    assert not list((folders.cache() / "downloads").iterdir())


@pytest.mark.parametrize("name", ["net_a.onnx", "net-a.onnx"])
def test_the_user_s_file_comes_first_unchecked(mirror, tmp_path, monkeypatch, name):
    (tmp_path / name).write_text("mine")
    monkeypatch.setenv("CLOSEUP_MODELS", str(tmp_path))
    assert (fetch(DOWNLOAD), mirror.requests) == (tmp_path / name, [])


@pytest.mark.usefixtures("mirror")
def test_a_mistyped_models_folder_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOSEUP_MODELS", str(tmp_path / "typo"))
    with pytest.raises(ConfigError, match="not a folder"):
        fetch(DOWNLOAD)


@pytest.mark.usefixtures("_yolox_unreachable")
def test_build_never_substitutes(tmp_path, caplog):
    assert run(["build", "--out", str(tmp_path / "out")]) == 1
    suggested = tomllib.loads(caplog.text.split("such as:")[1])
    assert suggested["detector"] == {"model": "detr-resnet50"}
    assert suggested["classifiers"] == {"imagenet": {"model": "resnet18"}}
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("_yolox_unreachable")
def test_a_named_detector_is_never_replaced(tmp_path, caplog):
    config_file = tmp_path / "closeup.toml"
    config_file.write_text('[detector]\nmodel = "yolox-nano"')
    assert run(["predict", str(config_file), "--config", str(config_file)]) == 1
    assert "Can't download" in caplog.text
    assert "detr" not in caplog.text
