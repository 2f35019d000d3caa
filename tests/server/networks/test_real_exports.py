"""Other people's trained files, and the examples, on dog.jpg."""

import json
import shutil
from pathlib import Path

import pytest

from closeup_cli.main import run
from support import cascades, photos
from support.checks import assert_same, at_once, top_class

EXAMPLES = Path(__file__).parents[3] / "examples"
IMAGENET_DOGS = range(151, 269)

pytestmark = pytest.mark.usefixtures("_one_core")


def serve(config_file):
    return cascades.serve(cascades.build(config_file))


def check(served, config_file, *paths):
    flags = ["--config", config_file, "--url", served.server.grpc_url, "--out", config_file.parent]
    return run(list(map(str, ["check", *paths, *flags])))


def assert_serves_the_dog(served, config_file, data, score, box=(132, 218, 310, 543)):
    """Alone, among other requests, and as the plain loop does. Returns the dog."""
    others = sorted((data / "coco/images").iterdir())[:2]
    alone = served.predict(data / "dog.jpg")
    for result in at_once(served.predict, [data / "dog.jpg"] * 2 + others)[:2]:
        assert_same(result, alone)
    (dog,) = (each for each in alone.objects if each.label == "dog")
    assert (dog.class_id, dog.score) == (16, pytest.approx(score, abs=0.03))
    assert dog.box == pytest.approx(box, abs=12)
    assert check(served, config_file, data / "dog.jpg") == 0
    return dog


@pytest.mark.parametrize(
    ("name", "score", "batches"),
    [
        ("yolov5n_fp16.onnx", 0.76, True),
        pytest.param("yolo26n_int8.onnx", 0.91, False, marks=pytest.mark.slow),
    ],
)
def test_an_ultralytics_file_needs_only_its_path(data, models, tmp_path, name, score, batches):
    config_file = tmp_path / "closeup.toml"
    assert run(["init", str(models(name)), "--out", str(config_file)]) == 0
    with serve(config_file) as served:
        assert assert_serves_the_dog(served, config_file, data, score).classifications == {}
        size = served.triton.get_model_config("closeup_detector").config.max_batch_size
    assert (size > 1) == batches


def test_yolox_and_a_quantised_mobilenet(data, models, tmp_path):
    config_file = tmp_path / "closeup.toml"
    config_file.write_text(f"""[detector]
        model = {json.dumps(str(models("yolox_nano.onnx")))}
        labels = "coco"
        [classifiers.kind]
        model = {json.dumps(str(models("mobilenetv2_int8.onnx")))}
        labels = {json.dumps(str(models("mobilenetv2_labels.txt")))}
        mean = [0.485, 0.456, 0.406]
        std = [0.229, 0.224, 0.225]""")
    with serve(config_file) as served:
        dog = assert_serves_the_dog(served, config_file, data, 0.86, (133, 207, 326, 543))
    assert top_class(dog, "kind") in IMAGENET_DOGS


def example(name, tmp_path):
    return Path(shutil.copy(EXAMPLES / name / "closeup.toml", tmp_path))


def test_the_ultralytics_example(data, models, tmp_path):
    config_file = example("ultralytics", tmp_path)
    shutil.copy(models("yolov8n_int8.onnx"), tmp_path / "best.onnx")
    with serve(config_file) as served:
        dog = assert_serves_the_dog(served, config_file, data, 0.96)
    assert top_class(dog, "imagenet") in IMAGENET_DOGS


def test_the_people_example(data, yolox_file, tmp_path):
    with serve(example("people", tmp_path)) as served:
        assert served.predict(data / "dog.jpg").objects == []
        (astronaut,) = served.predict(photos.REAL / "astronaut.png").objects
    assert (astronaut.label, len(astronaut.classifications["clothing"])) == ("person", 3)


def test_the_routed_example(data, yolox_file, tmp_path):
    with serve(example("routed", tmp_path)) as served:
        dog, bicycle, car = served.predict(data / "dog.jpg").objects
    assert [list(x.classifications) for x in (dog, bicycle, car)] == [
        ["breed"],
        [],
        ["vehicle_type"],
    ]
    assert top_class(dog, "breed") in IMAGENET_DOGS
    assert len(car.classifications["vehicle_type"]) == 2
