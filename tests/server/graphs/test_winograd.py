"""Convolutions in Winograd's form against ONNX Runtime's own."""

import itertools

import numpy as np
import onnxruntime
import pytest

from closeup_server.build import tuning
from closeup_server.graphs import winograd
from closeup_server.graphs.graph import Graph
from closeup_server.plan.sizing import Stage


def two_layers(size_hw, channels=64, kernel=3, bias=True, **attributes):
    random, graph = np.random.default_rng(0), Graph(size_hw)
    x = graph.op("Relu", graph.op("Conv", graph.image, random.normal(size=(channels, 3, 1, 1))))
    shape = (72, channels // attributes.get("group", 1), kernel, kernel)
    constants = [random.normal(size=shape), random.normal(size=72)][: 1 + bias]
    y = graph.op("Conv", x, *constants, **{"pads": [1] * 4, **attributes})
    return graph.as_network(graph.op("Flatten", y), ("values",))


def run(network, images):
    session = onnxruntime.InferenceSession(
        network.model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"TENSOR": images})[0]


@pytest.mark.parametrize("size_hw", [(28, 28), (14, 14), (25, 31), (13, 12), (1, 200)])
@pytest.mark.parametrize(("batch", "bias"), [(1, True), (3, False)])
def test_it_equals_the_plain_convolution(size_hw, batch, bias):
    network = two_layers(size_hw, bias=bias)
    rewritten = winograd.rewrite(network)
    images = np.random.default_rng(1).standard_normal((batch, 3, *size_hw), np.float32)

    assert [node.op_type for node in rewritten.model.graph.node].count("Conv") == 1
    expected = run(network, images)
    np.testing.assert_allclose(run(rewritten, images), expected, atol=2e-5 * abs(expected).max())


@pytest.mark.parametrize(
    "change",
    [
        {"strides": [2, 2]},
        {"dilations": [2, 2]},
        {"group": 2, "channels": 128},
        {"pads": [0, 0, 1, 1]},
        {"kernel": 5},
        {"channels": 16},
        {"size_hw": (7, 7)},
    ],
    ids=str,
)
def test_other_convolutions_are_left_alone(change):
    assert winograd.rewrite(two_layers(**{"size_hw": (28, 28), **change})) is None


@pytest.mark.parametrize(("seconds", "convolutions"), [(0.8, 1), (1.0, 2)])
def test_the_form_that_was_timed_faster_is_chosen(monkeypatch, seconds, convolutions):
    # The rewritten form is timed first in each turn.
    clock = itertools.cycle([seconds, 1.0])
    monkeypatch.setattr(tuning._Trial, "seconds", lambda _: next(clock))
    chosen = tuning.fastest(two_layers((28, 28)), Stage(2, 1, 1))
    assert [node.op_type for node in chosen.model.graph.node].count("Conv") == convolutions


def test_a_form_with_other_results_is_never_chosen(monkeypatch):
    network, graph = two_layers((28, 28)), Graph((28, 28))
    zeros = graph.op("Mul", graph.op("ReduceMean", graph.op("Flatten", graph.image), axes=[1]), 0.0)
    quick_and_wrong = graph.as_network(zeros, (1,))
    monkeypatch.setattr(winograd, "rewrite", lambda _: quick_and_wrong)
    assert tuning.fastest(network, Stage(2, 1, 1)) is network
