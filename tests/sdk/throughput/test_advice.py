"""What is concluded from a measurement of throughput."""

import pytest

from closeup.throughput import advice
from closeup.throughput.loads import ModelSetup
from closeup.throughput.report import ModelLoad
from closeup_server.machine.cpu import Features

AVX2, NEWEST = Features("", True, False, False), Features("", True, True, True)


def stage(role, precision="fp32", accelerator=None, on_gpu=False):
    return ModelSetup(f"closeup_{role}", role, 1, on_gpu, precision, accelerator)


@pytest.mark.parametrize(
    ("busy", "limit"),
    [([0.2, 0.1, 0.9], "network"), ([0.95, 0.1, 0.7], "preprocess"), ([0.3, 0.1, 0.4], None)],
)
def test_the_bottleneck_is_the_busiest_stage_if_it_is_busy(busy, limit):
    stages = [stage(role) for role in ("preprocess", "crop", "network")]
    loads = [ModelLoad("", 1, 0, 0, 1, each) for each in busy]
    assert advice.bottleneck(stages, loads) == (limit and stage(limit))


@pytest.mark.parametrize(
    ("classifier", "cpu", "named"),
    [
        (stage("network"), AVX2, {"int8", "openvino"}),
        (stage("network"), NEWEST, {"int8", "openvino", "bf16"}),
        (stage("network", "int8"), NEWEST, {"openvino"}),
        (stage("network", "int8", "openvino"), NEWEST, set()),
        (stage("network"), Features("", False, False, False), set()),
        (stage("network", on_gpu=True), NEWEST, set()),
    ],
)
def test_only_settings_that_this_cpu_gains_from_are_advised(classifier, cpu, named):
    text = " ".join(advice.advise(classifier, [classifier], cpu))
    assert {each for each in ("int8", "openvino", "bf16") if f'"{each}"' in text} == named
