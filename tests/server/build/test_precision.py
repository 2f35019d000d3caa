"""ResNet-18 in every precision and runtime, side by side in one cascade."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from closeup_cli.main import run
from closeup_server.build import calibration
from closeup_server.machine import cpu
from support import cascades
from support.checks import top_class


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
def served(config_file, _one_core):
    with pytest.MonkeyPatch.context() as patch:
        # Both INT8 classifiers would calibrate to the same file.
        patch.setattr(calibration, "to_int8", once(calibration.to_int8))
        patch.setattr(calibration, "_ENOUGH_CROPS", 90)
        repository = cascades.build(config_file)
    with cascades.serve(repository) as served:
        yield served


@pytest.fixture(scope="module")
def objects(data, served):
    """The best object in each of some ImageNet photos. The benchmark takes them all."""
    paths = sorted((data / "imagenet").glob("*.jpg"))[::5]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(partial(served.predict, max_objects=1), paths)
        return [each for result in results for each in result.objects]


@pytest.mark.parametrize("name", ["int8", "openvino_int8", "openvino_bf16"])
def test_a_lower_precision_keeps_the_top_class(objects, name):
    if "bf16" in name and not cpu.features().bf16:
        pytest.skip("needs a CPU with BF16")
    assert len(objects) >= 20
    assert sum(top_class(each, name) != top_class(each, "fp32") for each in objects) <= 2
    # Or the setting did nothing.
    assert max(score_differences(objects, name)) > 1e-3


def test_openvino_stays_in_fp32_unless_asked(objects):
    assert max(score_differences(objects, "openvino_fp32")) < 3e-4


@pytest.mark.parametrize(("color_order", "verdict"), [("rgb", "ok"), ("bgr", "MISMATCH")])
def test_check_tells_int8_from_a_swapped_colour_order(
    data, config_file, served, tmp_path, capsys, color_order, verdict
):
    _, _, int8, *_ = config_file.read_text().split("[")
    (tmp_path / "closeup.toml").write_text(f'[{int8}color_order = "{color_order}"')
    photos = sorted((data / "coco/images").iterdir())[:4]
    flags = ["--config", tmp_path / "closeup.toml", "--url", served.server.grpc_url]
    run(list(map(str, ["check", *photos, *flags, "--out", tmp_path])))
    assert re.search(f"(?m)^int8: scores .* {verdict}$", capsys.readouterr().out)


def score_differences(objects, name):
    for each in objects:
        yield abs(each.classifications[name][0].score - each.classifications["fp32"][0].score)
