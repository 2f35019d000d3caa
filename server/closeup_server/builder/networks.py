"""The two kinds of ONNX graph that Triton serves."""

from closeup_runtime.settings import MAX_OBJECTS
from closeup_server.builder.plan import ClassifierPlan, DetectorPlan
from closeup_server.errors import BuildError
from closeup_server.graphs import nms
from closeup_server.graphs.graph import Graph, Network


def detector(plan: DetectorPlan) -> Network:
    """The network, its family's box decoding, and NMS."""
    network, family = plan.load(plan.weights), plan.family
    classes = family.count_classes(network)
    if classes is None:
        raise BuildError(
            f"{plan.weights} gives {list(network.output_dims)} for an image, "
            f"but a {family.name} detector gives {family.layout}."
        )
    _check_labels(plan, classes)
    graph = Graph(network.size_hw)
    candidates = family.decode(graph, graph.run(network), network)
    nms.add_outputs(graph, candidates, classes, network.size_hw, plan.nms_iou)
    return Network(graph.model, network.size_hw, (MAX_OBJECTS, 4), network.batches)


def classifier(plan: ClassifierPlan) -> Network:
    """The network and its softmax."""
    network = plan.load(plan.weights, plan.size_hw)
    if len(network.output_dims) != 1:
        raise BuildError(
            f"{plan.weights} gives {list(network.output_dims)} for an image, "
            "but a classifier gives [classes]."
        )
    _check_labels(plan, network.output_dims[0])
    graph = Graph(network.size_hw)
    graph.output("SCORES", graph.op("Softmax", graph.run(network)), network.output_dims)
    return Network(graph.model, network.size_hw, network.output_dims, network.batches)


def _check_labels(plan: DetectorPlan | ClassifierPlan, classes: int) -> None:
    if classes != len(plan.labels):
        raise BuildError(
            f"{plan.weights} has {classes} classes, but there are {len(plan.labels)} labels."
        )
