"""`write_config`."""

import json
import re
import socket
import tomllib
from pathlib import Path

import onnx
import pytest

from closeup import CloseupError
from closeup.configuration import write_config
from support import cascades, heads, networks, owl_vit, photos


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(detector, *classifiers, **options):
    """The settings that it writes, and the keys that it leaves open."""
    written = write_config(detector, classifiers, **options)
    text = Path("closeup.toml").read_text()
    asked = re.findall(r"(?m)^(?:# )?(\w+) = .*FILL IN", text)
    assert [each.rpartition(".")[2] for each in written.open_keys] == asked
    return tomllib.loads(text), asked


def of_any_size(path):
    model = onnx.load(path)
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True):
        dim.dim_param = name
    onnx.save(model, path)
    return path


def saved(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(
            json.dumps(content, indent=1), "utf-8-sig", None, "\r\n"
        )


def test_files_that_say_everything_need_no_editing(tmp_path):
    names = dict(enumerate(['a "b"\n[c]', "é\x7f", "person", "d"]))
    detector = tmp_path / 'my "best"\n.onnx'
    networks.with_metadata(networks.paint_detector(detector, "yolov8", (96, 128)), names=names)
    classifier = networks.colour_classifier(tmp_path / "Café (1).onnx", "Softmax")
    networks.with_metadata(classifier, task="classify", names=["r", "g", "b"])
    out = tmp_path / "sub/closeup.toml"
    write_config(detector.name, [classifier.name] * 2, out=out)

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
    assert write_config("a.onnx", "b.onnx").open_keys[:2] == [
        "detector.labels",
        "classifiers.b.labels",
    ]

    out = tmp_path / "closeup.toml"
    asked = re.findall(r"(?m)^# (\w+) = .*FILL IN", out.read_text())
    assert asked == ["labels", "labels", "mean", "std", "color_order", "interpolation"]
    with pytest.raises(CloseupError, match=r"detector\.labels"):
        cascades.plan_of(out)
    (tmp_path / "labels.txt").write_text("\n".join(map(str, range(256))))
    out.write_text(re.sub(r"(?m)^# (?=.*FILL IN)", "", out.read_text()))
    assert cascades.plan_of(out).detector.labels[0] == "person"


def test_it_never_overwrites_and_writes_nothing_for_a_wrong_file(tmp_path):
    networks.level_classifier(tmp_path / "b.onnx", 0)
    with pytest.raises(CloseupError, match="can't read that as boxes"):
        write_config("b.onnx")
    assert not (tmp_path / "closeup.toml").exists()

    (tmp_path / "closeup.toml").write_text("mine")
    with pytest.raises(CloseupError, match="exists already"):
        write_config(networks.paint_detector(tmp_path / "a.onnx", "yolov8", (64, 64)))
    assert (tmp_path / "closeup.toml").read_text() == "mine"


@pytest.mark.parametrize("label", ["柴犬 🐕", "a\\\x1b\x00b", "x\u2028\ry", "FILL IN: '#'", "1.5"])
def test_any_label_comes_back_from_the_examples(tmp_path, label):
    detector = networks.paint_detector(tmp_path / "a.onnx", "yolov8", (96, 128))
    networks.with_metadata(detector, names=dict(enumerate([label, "b", "c", "d"])))
    assert not write_config("a.onnx").open_keys

    text = (tmp_path / "closeup.toml").read_text()
    assert "\nsize = [96, 128]                 # Height and width.\n" in text
    settings = tomllib.loads(re.sub(r"(?m)^# (?=\w+ = )", "", text))
    assert settings.keys() == {"name", "detector"}
    assert settings["detector"]["classes"] == [label]
    assert settings["detector"]["class_min_score"] == {label: 0.5}


def test_catalogue_names_are_written_without_a_download(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.delenv("CLOSEUP_MODELS", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it downloads"))
    settings, asked = init("YOLOX-S", "resnet50", "timm:resnet10t")
    assert settings["detector"] == {"model": "yolox-s", "min_score": 0.3, "nms_iou": 0.45}
    assert [x["model"] for x in settings["classifiers"].values()] == ["resnet50", "timm:resnet10t"]
    assert not asked


def test_a_network_without_classes_asks_for_them():
    assert init("none", "dinov2-small", "siglip-base")[1] == ["examples", "names"]


def test_an_open_vocabulary_detector_asks_for_its_names():
    settings, asked = init("owlvit-base")
    assert (settings["detector"]["min_score"], asked) == (0.12, ["names"])
    owl_vit.save(Path("net"))
    file = write_config("hf:net", out="site/closeup.toml").path
    file.write_text(file.read_text().replace("# names =", "names ="))
    file.write_text(file.read_text().replace("traffic ", "").replace("license ", ""))
    assert cascades.plan_of(file).detector.labels == ["cone", "plate"]


def test_yunet_s_examples_name_its_own_label():
    assert init("yunet")[0]["detector"]["min_score"] == 0.6
    assert '# classes = ["face"]' in Path("closeup.toml").read_text()


def test_a_file_with_a_catalogue_name_stays_a_file(tmp_path):
    detector = networks.paint_detector(tmp_path / "a.onnx", "yolov8", (96, 128))
    networks.with_metadata(detector, names=networks.PAINT_LABELS).rename("yolox-s")
    init("yolox-s")
    assert cascades.plan_of(tmp_path / "closeup.toml").detector.labels == networks.PAINT_LABELS


@pytest.mark.parametrize(
    ("names", "folder", "message"),
    [
        (["yolox-nan"], None, "yolox-nano"),
        (["gone.onnx"], None, "There is no file gone"),
        (["none"], None, "at least one classifier"),
        (["none", "resnet19"], None, "resnet18"),
        (["a.onnx"], "gone", "There is no file or folder gone"),
        (["a.onnx"], "broken", "None of the photos"),
    ],
)
def test_a_mistake_is_named(tmp_path, names, folder, message):
    networks.paint_detector(tmp_path / "a.onnx", "yolov8", (64, 64))
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.jpg").write_bytes(photos.cut_short())
    with pytest.raises(CloseupError, match=message):
        init(*names, photos=folder)
    assert not (tmp_path / "closeup.toml").exists()


def test_a_file_of_any_size_gets_one_that_it_runs_at(tmp_path):
    # Its grid is baked in, so of the usual sizes only this one works.
    of_any_size(networks.paint_detector(tmp_path / "a.onnx", "yolov8", (416, 416)))
    of_any_size(networks.colour_classifier(tmp_path / "b.onnx"))
    settings, asked = init("a.onnx", "b.onnx")
    assert settings["detector"]["size"] == [416, 416]
    assert settings["classifiers"]["b"]["size"] == [224, 224]
    assert asked.count("size") == 2


TRANSFORMERS = {
    "config": {"id2label": {"2": "blau", "0": "rot", "1": "grün"}},
    "preprocessor_config": {
        "size": {"shortest_edge": 40},
        "crop_size": {"height": 32, "width": 36},
        "image_mean": [0.1, 0.2, 0.3],
        "image_std": 0.5,
        "resample": 3,
    },
}
TIMM = {
    "config": {
        "label_names": ["rot", "grün", "blau"],
        "pretrained_cfg": {
            "input_size": [3, 32, 36],
            "mean": [0.1, 0.2, 0.3],
            "std": [0.5, 0.5, 0.5],
            "interpolation": "bicubic",
        },
    }
}


@pytest.mark.parametrize("files", [TRANSFORMERS, TIMM], ids=["transformers", "timm"])
@pytest.mark.parametrize("place", ["my model", "my model/onnx"])
def test_the_files_beside_a_classifier_leave_nothing_open(tmp_path, files, place):
    (tmp_path / place).mkdir(parents=True)
    model = of_any_size(networks.colour_classifier(tmp_path / place / "model.onnx"))
    saved(tmp_path / "my model", **files)
    settings, asked = init("none", model)

    assert not asked
    expected = {"size": [32, 36], "mean": [0.1, 0.2, 0.3], "std": [0.5] * 3}
    expected |= {"color_order": "rgb", "interpolation": "bicubic"}
    assert {key: settings["classifiers"]["model"][key] for key in expected} == expected
    plan = cascades.plan_of(tmp_path / "closeup.toml").classifiers["model"]
    assert plan.labels == ["rot", "grün", "blau"]


@pytest.mark.parametrize(
    ("switch", "mean", "std"),
    [
        ({}, (25.5, 51, 76.5), 127.5),
        ({"do_normalize": False}, (0, 0, 0), 255),
        ({"do_normalize": False, "do_rescale": False}, (0, 0, 0), 1),
    ],
)
def test_the_files_beside_a_detector(tmp_path, switch, mean, std):
    heads.write(tmp_path / "a.onnx", heads.detr(), side_input="mask")
    saved(tmp_path, **TRANSFORMERS)
    saved(tmp_path, preprocessor_config=TRANSFORMERS["preprocessor_config"] | switch)
    assert not init("a.onnx")[1]
    plan = cascades.plan_of(tmp_path / "closeup.toml").detector
    assert plan.labels == ["rot", "grün", "blau"]
    fed = plan.source.family.normalisation
    assert (*fed.mean, *fed.std) == pytest.approx((*mean, std, std, std), abs=1e-4)


def test_a_nested_image_processor_comes_before_the_older_file(tmp_path):
    newer = TRANSFORMERS["preprocessor_config"] | {"resample": 1}
    saved(tmp_path, **TRANSFORMERS, processor_config={"image_processor": newer})
    init("none", networks.colour_classifier(tmp_path / "a.onnx"))
    assert 'interpolation = "lanczos"' in (tmp_path / "closeup.toml").read_text()


@pytest.mark.parametrize(
    "files",
    [
        TRANSFORMERS | {"config": {"id2label": {"0": "one", "1": "two"}}},
        TRANSFORMERS | {"config": {"architectures": ["DetrForObjectDetection"]}},
        {"config": [1], "preprocessor_config": {"image_mean": "none"}},
    ],
    ids=["other classes", "other task", "other format"],
)
def test_another_network_s_files_are_not_used(tmp_path, files):
    saved(tmp_path, **files)
    _, asked = init("none", networks.colour_classifier(tmp_path / "a.onnx"))
    assert asked == ["labels", "mean", "std", "color_order", "interpolation"]


def test_photos_that_show_nothing_settle_nothing(tmp_path, caplog):
    networks.paint_detector(tmp_path / "a.onnx", "yolox_decoded", (64, 64))
    (tmp_path / "grey.png").write_bytes(photos.painted((64, 64)))
    settings, asked = init("a.onnx", photos="grey.png")
    assert "shows its classes" in caplog.text
    assert "family" in asked
    assert "mean" not in settings["detector"]


def test_a_real_text_recogniser(models, tmp_path):
    init("none", models("ppocr_v4_rec.onnx"))
    out = tmp_path / "closeup.toml"
    out.write_text(re.sub(r"(?m)^# (?=.*FILL IN)", "", out.read_text()))
    plan = cascades.plan_of(out).classifiers["ppocr_v4_rec"]
    assert (plan.head, plan.source.size_hw) == ("text", (48, 320))
    assert plan.normalisation.mean == (127.5,) * 3
