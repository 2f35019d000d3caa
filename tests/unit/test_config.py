"""closeup.toml and label files, as people write them."""

import re
from pathlib import Path

import pytest

from closeup_server import config, labels
from closeup_server.errors import ConfigError
from support import cascades

TEXT = '[detector]\nlabels = ["café"]\n[classifiers.a]\nmodel = "resnet18"\n'
SAVED_AS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]


@pytest.mark.parametrize(("encoding", "newline"), SAVED_AS)
def test_any_editor_s_files(tmp_path, encoding, newline):
    (tmp_path / "closeup.toml").write_text(TEXT, encoding, newline=newline)
    (tmp_path / "my labels").write_text('café \n\n cat, "tabby"\n\n', encoding, newline=newline)
    assert config.load(tmp_path / "closeup.toml").detector.labels == ["café"]
    assert labels.resolve("my labels", tmp_path) == ["café", 'cat, "tabby"']


def test_the_documented_default_is_the_default(tmp_path):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    (tmp_path / "closeup.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    documented = config.load(tmp_path / "closeup.toml")
    spelt_out = config.DetectorConfig(model="yolox-nano", min_score=0.3)
    assert documented == config.DEFAULT.model_copy(update={"detector": spelt_out})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[detector]", "[detector", "is not valid TOML.*line 3"),
        ("[detector]", "[detectors]", "detectors: unknown key; did you mean 'detector'"),
        (
            "family",
            "min_scor = 1\nfamily",
            "detector.min_scor: unknown key; did you mean 'min_score'",
        ),
        ("family", "min_score = 30\nfamily", "detector.min_score: .* less than or equal to 1"),
        ("std =", "stdev =", "classifiers.green.stdev: unknown key; did you mean 'std'"),
        ('"closeup"', '"../up"', "name: a name may hold only"),
        ("classifiers.red", 'classifiers."Red car"', "classifiers.Red car: a name may hold only"),
        ('"levels.txt"', "[1, 2]", 'classifiers.green.labels: must be "coco"'),
        ("mean = [0.5,", "mean = [123.7,", "classifiers.green.mean: .*divide each value by 255"),
        ("family", "min_score = true\nfamily", "min_score: .*true and false are not valid"),
        ("[classifiers.green]", "[classifiers]", r"must be a table, as in .*\[classifiers.NAME\]"),
        ('"detector.onnx"', '"~models/a.onnx"', "there is no file .*~models"),
        ("mean =", "# mean =", "needs classifiers.green.mean"),
        ("family", "# family", "needs detector.family: yolox or yolov8"),
        ('"yolox"', '"yolo8"', "did you mean 'yolov8'"),
        ('"detector.onnx"', '"yolox_nano"', "not in the catalogue; did you mean 'yolox-nano'"),
        ('"detector.onnx"', '"gone.onnx"', r"there is no file .*gone\.onnx"),
        ('"levels.txt"', '"gone.txt"', r"Can't read .*gone\.txt"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    config_file = cascades.write_config(tmp_path)
    config_file.write_text(config_file.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=message):
        cascades.plan_of(config_file)
