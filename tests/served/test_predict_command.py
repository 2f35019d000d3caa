"""`closeup predict`."""

import base64
import json
import logging
import subprocess
import sys

import pytest
from PIL import Image

from closeup._cli import run
from support import cascades, photos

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


def test_json_lines_keep_their_order(predict, paint, tmp_path, capsys):
    (tmp_path / "many/deeper").mkdir(parents=True)
    (tmp_path / "many/notes.txt").write_text("not a photo")
    names = [f"many/deeper/{n:02}.PNG" for n in range(20)]
    for n, name in enumerate(names):
        (tmp_path / name).write_bytes(photos.crowd(20 - n)[0])

    assert predict("many", "a.png", "--json") == 0
    *lines, last = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(x["file"], len(x["objects"])) for x in lines] == list(
        zip(names, range(20, 0, -1), strict=True)
    )
    assert last == {"file": "a.png", **paint.predict(PHOTO).to_dict()}


def test_bad_files_are_reported_and_the_rest_go_on(predict, tmp_path, capsys, caplog):
    (tmp_path / "cut.jpg").write_bytes(photos.cut_short())
    assert predict("cut.jpg", "missing.jpg", "a.png", "--json") == 1
    assert json.loads(capsys.readouterr().out)["file"] == "a.png"
    assert "cut.jpg: image_truncated: " in caplog.text
    assert "missing.jpg: No such file" in caplog.text


def test_pictures_overwrite_neither_inputs_nor_each_other(predict, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/a.png").write_bytes(photos.painted((50, 40)))
    (tmp_path / "a.closeup.jpg").write_bytes(photos.jpeg())

    assert predict("a.png", "b/a.png", "a.closeup.jpg", "--draw", ".") == 0
    assert (tmp_path / "a.closeup.jpg").read_bytes() == photos.jpeg()
    with Image.open("a-2.closeup.jpg") as first, Image.open("a-3.closeup.jpg") as second:
        assert (first.size, second.size) == ((640, 480), (50, 40))
        # The box's outline is drawn; its inside is left alone.
        assert first.getpixel((200, 399))[1] > 150
        assert first.getpixel((200, 300)) == pytest.approx((255, 0, 0), abs=3)


def test_a_second_run_does_not_take_its_own_pictures_for_photos(predict, capsys):
    for _ in range(2):
        assert predict(".", "--draw", ".", "--json") == 0
        assert json.loads(capsys.readouterr().out)["file"] == "a.png"


def test_a_picture_that_cannot_be_drawn_keeps_its_result(predict, tmp_path, capsys, caplog):
    (tmp_path / "a.b64").write_bytes(base64.b64encode(PHOTO))
    (tmp_path / "loop").symlink_to("loop")
    assert predict("a.b64", "loop", "--draw", "out", "--json") == 1
    assert len(json.loads(capsys.readouterr().out)["objects"]) == 1
    assert "a.b64: no picture was drawn" in caplog.text


def test_a_terminal_without_accents(paint, tmp_path, monkeypatch):
    (tmp_path / "café.png").write_bytes(PHOTO)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "closeup", "predict", "--url", paint.server.grpc_url, "."]
    assert subprocess.check_output(command, cwd=tmp_path).startswith(b"caf\\xe9.png  640x480")


def test_model_names_the_cascade(predict, caplog):
    assert predict("a.png", "--model", "closeup") == 0
    assert predict("a.png", "--model", "other") == 1
    assert "'other'" in caplog.text


def test_an_http_url_says_what_to_use(predict, paint, caplog):
    assert predict("a.png", "--url", paint.server.http_url) == 1
    assert "grpc://localhost:8001" in caplog.text


def test_without_a_url_it_serves_and_a_second_start_reuses_the_build(tmp_path, capsys, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "a.png").write_bytes(PHOTO)
    config_file = cascades.write_config(tmp_path, name="reused")
    for _ in range(2):
        assert (
            run(["predict", str(tmp_path / "a.png"), "--config", str(config_file), "--json"]) == 0
        )
        assert json.loads(capsys.readouterr().out)["objects"][0]["box"] == [100, 200, 300, 400]
    assert caplog.text.count("Building") == 1
