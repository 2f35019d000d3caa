import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from closeup_server.files import folders

# This import also turns telemetry off, before any test can load ONNX Runtime or huggingface_hub.
from closeup_server.networks import catalogue

pytest_plugins = ["support.servers"]
pytest.register_assert_rewrite("support.checks")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keeps the tests' builds out of the user's cache, but shares its downloads."""
    downloads = folders.cache() / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        folders.cache().mkdir()
        (folders.cache() / "downloads").symlink_to(downloads)
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CLOSEUP_TEST_DATA"):
        pytest.skip("needs dog.jpg and the COCO photos: set CLOSEUP_TEST_DATA")
    return Path(os.environ["CLOSEUP_TEST_DATA"], "data")


@pytest.fixture(scope="session")
def yolox_file():
    path = Path(os.environ.get("CLOSEUP_MODELS", ""), "yolox_nano.onnx")
    if not path.is_file():
        pytest.skip("needs yolox_nano.onnx: set CLOSEUP_MODELS")
    return path


@pytest.fixture
def closed_port():
    """Bound but not listening, so connections are refused and nobody else can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def _yolox_unreachable(monkeypatch, closed_port):
    entry = catalogue.DETECTORS["yolox-nano"]
    url = f"http://127.0.0.1:{closed_port}/yolox.onnx"
    weights = replace(entry.weights, source=url, file_name="unreachable.onnx")
    monkeypatch.setitem(catalogue.DETECTORS, "yolox-nano", replace(entry, weights=weights))
    monkeypatch.delenv("CLOSEUP_MODELS", raising=False)
