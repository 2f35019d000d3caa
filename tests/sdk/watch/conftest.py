import logging

import pytest


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    for module in ("watch.receivers", "watch.camera"):
        monkeypatch.setattr(f"closeup.{module}.back_off", lambda attempt: 0.05)
