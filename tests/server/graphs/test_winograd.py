"""Convolutions in Winograd's form against ONNX Runtime's own."""

import numpy as np
import onnxruntime
import pytest

from closeup_server.build import forms
from closeup_server.graphs import resnet, winograd, work
from closeup_server.graphs.graph import Graph
from closeup_server.networks import catalogue
from closeup_server.networks.downloads import fetch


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


def test_the_form_is_chosen_by_the_share_of_the_work_that_it_saves():
    network = two_layers((28, 28))
    assert work.of_network(network.model) == 28 * 28 * 64 * (3 + 9 * 72)
    assert forms.fastest(network) is not network

    random, graph = np.random.default_rng(0), Graph((28, 28))
    x = graph.op("Conv", graph.image, random.normal(size=(64, 3, 15, 15)), pads=[7] * 4)
    x = graph.op("Conv", graph.op("Relu", x), random.normal(size=(64, 64, 3, 3)), pads=[1] * 4)
    mostly_other_work = graph.as_network(graph.op("Flatten", x), ("values",))
    assert winograd.rewrite(mostly_other_work)
    assert forms.fastest(mostly_other_work) is mostly_other_work


def test_resnet_s_work_is_the_published_figure():
    network = resnet.build(fetch(catalogue.CLASSIFIERS["resnet18"].weights))
    assert work.of_network(network.model) == pytest.approx(1.814e9, rel=1e-3)


def test_a_form_with_other_results_is_never_chosen(monkeypatch):
    network, graph = two_layers((28, 28)), Graph((28, 28))
    zeros = graph.op("Mul", graph.op("ReduceMean", graph.op("Flatten", graph.image), axes=[1]), 0.0)
    quick_and_wrong = graph.as_network(zeros, (1,))
    monkeypatch.setattr(winograd, "rewrite", lambda *_: quick_and_wrong)
    assert forms.fastest(network) is network
