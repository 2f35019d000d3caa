"""`closeup eval` on cascades with parts, text, no detector, or the whole photo as an object."""

import json
from pathlib import Path

import pytest

from closeup_cli.main import run
from support import cascades, networks, photos

DETECTOR = f"""
    model = "detector.onnx"
    family = "yolox"
    labels = {json.dumps(networks.PAINT_LABELS)}
"""
FEEDING = """
    mean = 0.5
    std = 0.25
    color_order = "rgb"
    interpolation = "linear"
"""
LEVELS = f'model = "green.onnx"\nlabels = "levels.txt"\n{FEEDING}'


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = cascades.write_config(tmp_path)
    Path("levels.txt").write_text("\n".join(f"{n}/255" for n in range(256)))
    Path("images").mkdir()
    Path("images/a.png").write_bytes(photos.painted((320, 160), red=(80, 40, 160, 80)))
    Path("images/empty.png").write_bytes(photos.painted((320, 160)))
    Path("images/a.txt").write_text("0 .375 .375 .25 .25")

    def configure(text):
        file.write_text(text)
        return file

    return configure


def figures(name):
    return json.loads(Path(f"closeup-eval/{name}.json").read_text())


def test_parts_and_the_whole_photo(configure):
    file = configure(f"""
        [detector]
        {DETECTOR}
        if_empty = "photo"
        [parts.spot]
        {DETECTOR}
        [classifiers.level]
        {LEVELS}
        part = "spot"
    """)
    with cascades.serve(cascades.build(file)) as served:
        assert [each.class_id for each in served.predict("images/empty.png").objects] == [-1]
        url = ["--url", served.server.grpc_url]
        flags = ["--config", "closeup.toml", *url]
        assert run(["eval", "images", "--yolo", "images", *flags]) == 0
        assert (
            run(["predict", "images/a.png", "--crops", "crops", "--crops-by", "level", *url]) == 0
        )
        assert run(["eval", "crops", "--classifier", *flags]) == 0
    assert figures("detector")["classes"] == pytest.approx({"red": 100})
    assert list(Path("crops").glob("*%2F255/*.jpg"))
    report = figures("classifier_level")
    assert (report["crops"], report["top-5"]) == (1, 100)


def test_no_detector_has_no_map(configure, caplog):
    configure(f'[detector]\nmodel = "none"\n[classifiers.level]\n{LEVELS}')
    assert run(["eval", "images", "--yolo", "images", "--config", "closeup.toml"]) == 1
    assert 'needs a detector, but detector.model is "none"' in caplog.text


def test_text_has_no_classes(configure, caplog):
    body = "flat = Reshape(images, shape)  output = Softmax <axis = 2> (flat)"
    networks.save(Path("ocr.onnx"), [1, 3, 8, 8], body, shape=[1, 64, 3])
    reader = f'model = "ocr.onnx"\nlabels = ["a", "b"]\noutput = "text"\n{FEEDING}'
    configure(f"[detector]\n{DETECTOR}\n[classifiers.number]\n{reader}")
    assert run(["eval", "images", "--classifier", "--config", "closeup.toml"]) == 1
    assert "number gives text, and --classifier measures only classes" in caplog.text
