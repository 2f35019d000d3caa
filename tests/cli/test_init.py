"""`closeup init`."""

import re
import tomllib

import pytest

from closeup import CloseupError
from closeup_cli.main import run
from support import cascades, networks


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_files_that_say_everything_need_no_editing(tmp_path):
    names = dict(enumerate(['a "b"\n[c]', "é\x7f", "person", "d"]))
    detector = tmp_path / 'my "best"\n.onnx'
    networks.with_metadata(networks.paint_detector(detector, "yolov8", (96, 128)), names=names)
    classifier = networks.colour_classifier(tmp_path / "Café (1).onnx", "Softmax")
    networks.with_metadata(classifier, task="classify", names=["r", "g", "b"])
    out = tmp_path / "sub/closeup.toml"
    assert run(["init", detector.name, classifier.name, classifier.name, "--out", str(out)]) == 0

    assert "FILL IN" not in out.read_text()
    assert tomllib.loads(out.read_text())["detector"]["model"] == f"../{detector.name}"
    plan = cascades.plan_of(out)
    assert (plan.detector.labels, plan.detector.source.size_hw) == ([*names.values()], (96, 128))
    assert list(plan.classifiers) == ["cafe_1", "cafe_1_2"]

    # Every example is valid too, but for the one that contradicts the classifier's classes.
    out.write_text(re.sub(r"(?m)^# (?=\w+ = )(?!classes)", "", out.read_text()))
    assert cascades.plan_of(out).detector.class_min_scores == {0: 0.5}


def test_what_the_files_leave_open_is_asked_for_and_not_assumed(tmp_path):
    networks.paint_detector(tmp_path / "a.onnx", "yolox", (64, 64), classes=80)
    networks.level_classifier(tmp_path / "b.onnx", 0)
    assert run(["init", "a.onnx", "b.onnx"]) == 0

    out = tmp_path / "closeup.toml"
    asked = re.findall(r"(?m)^# (\w+) = .*FILL IN", out.read_text())
    assert asked == ["labels", "labels", "mean", "std", "color_order", "interpolation"]
    with pytest.raises(CloseupError, match=r"detector\.labels"):
        cascades.plan_of(out)
    (tmp_path / "labels.txt").write_text("\n".join(map(str, range(256))))
    out.write_text(re.sub(r"(?m)^# (?=.*FILL IN)", "", out.read_text()))
    assert cascades.plan_of(out).detector.labels[0] == "person"


def test_it_never_overwrites_and_writes_nothing_for_a_wrong_file(tmp_path, caplog):
    networks.level_classifier(tmp_path / "b.onnx", 0)
    assert run(["init", "b.onnx"]) == run(["init", "gone.onnx"]) == 1
    assert "can't read that as boxes" in caplog.text
    assert not (tmp_path / "closeup.toml").exists()

    (tmp_path / "closeup.toml").write_text("mine")
    assert run(["init", str(networks.paint_detector(tmp_path / "a.onnx", "yolov8", (64, 64)))]) == 1
    assert (tmp_path / "closeup.toml").read_text() == "mine"


@pytest.mark.parametrize("label", ["柴犬 🐕", "a\\b\x1b\x00", "x\u2028y\r", "FILL IN: '#'", "1.5"])
def test_any_label_comes_back_from_the_examples(tmp_path, caplog, label):
    detector = networks.paint_detector(tmp_path / "a.onnx", "yolov8", (96, 128))
    networks.with_metadata(detector, names=dict(enumerate([label, "b", "c", "d"])))
    caplog.set_level("INFO")
    assert run(["init", "a.onnx"]) == 0
    assert "settings open" not in caplog.text

    text = (tmp_path / "closeup.toml").read_text()
    assert "\nsize = [96, 128]                 # Height and width.\n" in text
    settings = tomllib.loads(re.sub(r"(?m)^# (?=\w+ = )", "", text))
    assert settings.keys() == {"name", "detector"}
    assert settings["detector"]["classes"] == [label]
    assert settings["detector"]["class_min_score"] == {label: 0.5}
