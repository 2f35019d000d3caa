"""Evaluating cascades with parts, text, no detector, or the whole photo as an object."""

import json
from pathlib import Path

import pytest

from closeup import CloseupError
from closeup.accuracy import evaluate_classifier, evaluate_detector
from closeup.photos import PhotoJob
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
        server = {"config": file, "url": served.server.grpc_url}
        boxes = evaluate_detector("images", yolo="images", **server)
        assert PhotoJob("images/a.png", crops="crops", crops_by="level").run(served.client).ok
        classes = evaluate_classifier("crops", **server)
    assert (boxes.ok, boxes.classes) == (True, pytest.approx({"red": 100}))
    assert list(Path("crops").glob("*%2F255/*.jpg"))
    assert (classes.ok, classes.crops, classes.top_5) == (True, 1, 100)


def test_no_detector_has_no_map(configure):
    configure(f'[detector]\nmodel = "none"\n[classifiers.level]\n{LEVELS}')
    with pytest.raises(CloseupError, match=r'needs a detector, but detector.model is "none"'):
        evaluate_detector("images", yolo="images", config="closeup.toml")


def test_text_has_no_classes(configure):
    body = "flat = Reshape(images, shape)  output = Softmax <axis = 2> (flat)"
    networks.save(Path("ocr.onnx"), [1, 3, 8, 8], body, shape=[1, 64, 3])
    reader = f'model = "ocr.onnx"\nlabels = ["a", "b"]\noutput = "text"\n{FEEDING}'
    configure(f"[detector]\n{DETECTOR}\n[classifiers.number]\n{reader}")
    with pytest.raises(CloseupError, match="number gives text, and --classifier measures only"):
        evaluate_classifier("images", config="closeup.toml")
