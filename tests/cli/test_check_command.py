"""The flags, the output and the exit status of `closeup check`."""

import logging
import re
from pathlib import Path

import pytest

from closeup_cli.main import run
from support import cascades, photos


@pytest.fixture
def check(paint, paint_config, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    Path("a.png").write_bytes(photos.painted((320, 160), red=(80, 40, 160, 80)))
    flags = ["--config", str(paint_config), "--url", paint.server.grpc_url]
    return lambda *more: run(["check", "a.png", *flags, *more])


def test_a_match(check, capsys, caplog):
    assert check() == 0
    printed = capsys.readouterr().out
    assert re.search(r"(?m)^boxes +1 +0 unmatched.* ok$", printed)
    assert "\n  same objects: 1 of 1\n" in printed
    assert "\n\nThe served cascade matches the plain loop." in printed
    assert "The crops as red saw them are in closeup-check/red.png" in caplog.messages


def test_a_mismatch(check, tmp_path, capsys):
    file = cascades.write_config(tmp_path)
    file.write_text(file.read_text().replace('"rgb"', '"bgr"'))
    assert check("--config", "closeup.toml", "--out", "sheets") == 1
    assert capsys.readouterr().out.endswith("\n\nMISMATCH in red: scores.\n")
    assert Path("sheets/red.png").is_file()


def test_it_needs_the_grpc_port(check, paint, caplog):
    assert check("--url", paint.server.http_url) == 1
    assert "--url: this command needs the gRPC port" in caplog.text
