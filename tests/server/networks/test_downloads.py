"""The catalogue's downloads, from a server on loopback."""

import hashlib
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from closeup_cli.main import run
from closeup_server.errors import ConfigError, DownloadError
from closeup_server.files import folders
from closeup_server.networks.downloads import HUGGING_FACE, Download, fetch

WEIGHTS = bytes(range(256)) * 4000
DOWNLOAD = Download("net_a.onnx", f"{HUGGING_FACE}/org/net", hashlib.sha256(WEIGHTS).hexdigest())


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(WEIGHTS))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.paths, server.status, server.body = [], 200, WEIGHTS
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("CLOSEUP_MODELS", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_with_progress(mirror, capsys):
    path = fetch(DOWNLOAD)
    assert "100%" in capsys.readouterr().err
    assert fetch(DOWNLOAD) == path == folders.cache() / "downloads/net_a.onnx"
    assert (path.read_bytes(), mirror.paths) == (WEIGHTS, ["/org/net"])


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
def test_a_bad_download_is_not_kept(mirror, status, body, cause):
    mirror.status, mirror.body = status, body
    with pytest.raises(DownloadError, match=f"{cause}.*\n.*CLOSEUP_MODELS"):
        fetch(DOWNLOAD)
    assert not list((folders.cache() / "downloads").iterdir())


@pytest.mark.parametrize("name", ["net_a.onnx", "net-a.onnx"])
def test_the_user_s_file_comes_first_unchecked(mirror, tmp_path, monkeypatch, name):
    (tmp_path / name).write_text("mine")
    monkeypatch.setenv("CLOSEUP_MODELS", str(tmp_path))
    assert (fetch(DOWNLOAD), mirror.paths) == (tmp_path / name, [])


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
