"""ResNet-18 in every precision and runtime, side by side in one cascade."""

import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from closeup._cli import run
from closeup_server import config, cpu
from closeup_server.builder import calibration
from support import cascades
from support.checks import top_class

# What the plain loop gets right, of the 106 ImageNet photos.
RIGHT_IN_FP32 = 89
IN_FP32_TOO = 12


def once(function):
    results = []

    def call(*arguments):
        if not results:
            results.append(function(*arguments))
        return results[0]

    return call


@pytest.fixture(scope="module")
def config_file(data, yolox_file, tmp_path_factory):
    int8 = f'precision = "int8"\ncalibration = {json.dumps(str(data / "coco/images"))}\n'
    openvino = 'accelerator = "openvino"\n'
    keys = {"fp32": "", "int8": int8, "openvino_fp32": openvino, "openvino_int8": openvino + int8}
    if cpu.features().bf16:
        keys["openvino_bf16"] = openvino + 'precision = "bf16"\n'
    config_file = tmp_path_factory.mktemp("precision") / "closeup.toml"
    config_file.write_text(
        "".join(f'[classifiers.{x}]\nmodel = "resnet18"\n{text}' for x, text in keys.items())
    )
    return config_file


@pytest.fixture(scope="module")
def served(config_file):
    with pytest.MonkeyPatch.context() as patch:
        # Both INT8 classifiers would calibrate to the same file.
        patch.setattr(calibration, "to_int8", once(calibration.to_int8))
        repository = cascades.build(config_file)
    with cascades.serve(repository) as served:
        yield served


@pytest.fixture(scope="module")
def answers(data, config_file, served):
    """The class of each photo, and its objects."""
    names = list(config.load(config_file).classifiers)

    def predict(number, path):
        chosen = [name for name in names if "fp32" not in name or number < IN_FP32_TOO]
        return int(path.name[:3]), served.predict(path, classifiers=chosen).objects

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(predict, itertools.count(), sorted((data / "imagenet").glob("*.jpg"))))


@pytest.mark.parametrize("name", ["int8", "openvino_int8", "openvino_bf16"])
def test_a_lower_precision_gets_at_most_two_fewer_right(answers, name):
    if "bf16" in name and not cpu.features().bf16:
        pytest.skip("needs a CPU with BF16")
    right = sum(truth in {top_class(x, name) for x in objects} for truth, objects in answers)
    assert right >= RIGHT_IN_FP32 - 2
    # Or the setting did nothing.
    assert max(score_differences(answers, name)) > 2e-3


def test_openvino_stays_in_fp32_unless_asked(answers):
    assert max(score_differences(answers, "openvino_fp32")) < 3e-4


@pytest.mark.parametrize(("color_order", "verdict"), [("rgb", "ok"), ("bgr", "MISMATCH")])
def test_check_tells_int8_from_a_swapped_colour_order(
    data, config_file, served, tmp_path, capsys, color_order, verdict
):
    _, _, int8, *_ = config_file.read_text().split("[")
    (tmp_path / "closeup.toml").write_text(f'[{int8}color_order = "{color_order}"')
    photos = sorted((data / "coco/images").iterdir())[:8]
    flags = ["--config", tmp_path / "closeup.toml", "--url", served.server.grpc_url]
    run(list(map(str, ["check", *photos, *flags, "--out", tmp_path])))
    assert re.search(f"(?m)^int8: scores .* {verdict}$", capsys.readouterr().out)


def score_differences(answers, name):
    for _, objects in answers[:IN_FP32_TOO]:
        for each in objects:
            yield abs(each.classifications[name][0].score - each.classifications["fp32"][0].score)
