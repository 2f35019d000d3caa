import logging

import pytest

from closeup_cli.main import run


@pytest.fixture
def job(paint, tmp_path, monkeypatch, caplog):
    """Runs `closeup predict` in an empty folder, and gives its exit status."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    return lambda *arguments: run(["predict", "--url", paint.server.grpc_url, *arguments])
