"""The flags, the output and the exit status of `closeup eval`."""

import json
from pathlib import Path

import pytest
from PIL import Image

from closeup_cli.main import parse, run
from support import photos


@pytest.fixture
def evaluate(paint, paint_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images/level 7").mkdir(parents=True)
    flags = ["--config", str(paint_config), "--url", paint.server.grpc_url]
    return lambda *more: run(["eval", "images", *flags, *more])


def test_a_detector_and_a_photo_that_is_left_out(evaluate, capsys):
    Path("images/a.png").write_bytes(photos.painted((320, 160), red=(80, 40, 160, 80)))
    Path("images/a.txt").write_text("1 .375 .375 .25 .25")
    Path("names").write_text("blue\nred")
    assert evaluate("--yolo", "images", "--yolo-names", "names") == 0
    assert "\n\n1 photo, 1 box, 1 class\nmAP         100.0\n" in capsys.readouterr().out
    assert json.loads(Path("closeup-eval/detector.json").read_text())["mAP"] == pytest.approx(100)

    Path("images/cut.jpg").write_bytes(photos.cut_short())
    assert evaluate("--yolo", "images", "--yolo-names", "names") == 1
    assert "Left out: 1 photo that can't be read" in capsys.readouterr().out


def test_a_classifier(evaluate, capsys, caplog):
    Image.new("RGB", (20, 30), (0, 7, 0)).save("images/level 7/a.png")
    assert evaluate("--classifier", "green", "--out", "figures") == 0
    assert capsys.readouterr().out.endswith("1 of 256 classes\ntop-1  100.0%\ntop-5  100.0%\n")
    assert Path("figures/confusion_green.csv").is_file()
    assert evaluate("--classifier") == 1
    assert "the choices are green, red" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "is required"),
        (["--coco=a", "--yolo=b"], "not allowed with"),
        (["--coco=a", "--yolo-names=b"], "--yolo-names goes with --yolo"),
    ],
)
def test_wrong_usage(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["eval", "images", *flags])
    assert message in capsys.readouterr().err
