"""A ViT, DINOv2 or SigLIP checkpoint as a classifier, or for its features."""

from dataclasses import replace
from functools import partial

from closeup_server.errors import ConfigError
from closeup_server.graphs import transformers
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.weights import Weights
from closeup_server.networks.classifiers.checkpoint import Checkpoint
from closeup_server.networks.classifiers.source import Source, Training


def describe(table: str, model: Checkpoint, size_hw: Size | None, features: bool) -> Source:
    weights = Weights.read(model.weights)
    if not features and "classifier.weight" not in weights:
        ways = "examples or names" if model.text else "examples"
        raise ConfigError(
            f"{table}.model: {model.name} gives features, and no classes of its own. "
            f'Give it {ways}; or, for raw values, set output = "features".'
        )
    size = size_for(table, model, size_hw)
    source = Source(
        weights=model.weights,
        output_name="output",
        size_hw=size,
        load=partial(transformers.build, model.weights, model.architecture, size, features),
        count=transformers.width(weights) if features else len(weights["classifier.weight"]),
        values="logits",
        training=Training(
            None if features else model.labels, model.mean, model.std, "rgb", model.interpolation
        ),
        recipe=model.architecture,
    )
    if features or model.problem not in ("multi_label_classification", "regression"):
        return source
    if model.problem == "regression":
        return replace(source, values="unclear")
    return replace(source, load=partial(_with_sigmoid, source), values="independent")


def size_for(table: str, model: Checkpoint, wanted: Size | None) -> Size:
    """The input's size: the one that the table asks for, or the model's own."""
    patch = transformers.patch_size(Weights.read(model.weights))
    if wanted and (wanted[0] % patch[0] or wanted[1] % patch[1]):
        raise ConfigError(f"{table}.size must be a multiple of {patch[0]}, {model.name}'s patch.")
    return wanted or model.size_hw


def _with_sigmoid(source: Source) -> Network:
    graph = Graph(source.size_hw)
    return graph.as_network(graph.op("Sigmoid", graph.run(source.load())), (source.count,))
