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


def _folder_in(variable):
    """Only an unset variable skips a test. Once it is set, a missing file fails."""
    if not os.environ.get(variable):
        pytest.skip(f"needs files that can't be committed: set {variable}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data():
    folder = _folder_in("CLOSEUP_TEST_DATA") / "data"
    # A loop over a missing folder's files would check nothing.
    for pattern in ("dog.jpg", "coco/images/*.jpg", "imagenet/*.jpg", "formats/*/*"):
        assert any(folder.glob(pattern)), f"CLOSEUP_TEST_DATA lacks data/{pattern}"
    return folder


@pytest.fixture(scope="session")
def models():
    """`models("yolox_nano.onnx")` is the path of that file in CLOSEUP_MODELS."""
    folder = _folder_in("CLOSEUP_MODELS")

    def find(name):
        assert (folder / name).is_file(), f"CLOSEUP_MODELS lacks {name}"
        return folder / name

    return find


@pytest.fixture(scope="session")
def yolox_file(models):
    return models("yolox_nano.onnx")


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
