"""The two kinds of ONNX graph that Triton serves."""

from closeup_runtime.settings import MAX_OBJECTS
from closeup_server.builder.plan import ClassifierPlan, DetectorPlan
from closeup_server.detectors.family import Family
from closeup_server.errors import BuildError
from closeup_server.graphs import nms, onnx_file
from closeup_server.graphs.graph import Graph, Network


def detector(plan: DetectorPlan, folds_normalisation: bool) -> Network:
    """The network, its family's box decoding, and NMS."""
    network, family = plan.load(plan.weights), plan.family
    classes = family.count_classes(network)
    if classes is None:
        raise BuildError(
            f"{plan.weights} gives {list(network.output_dims)} for an image, "
            f"but a {family.name} detector gives {family.layout}."
        )
    _check_labels(plan, classes)
    size_step = family.size_step if plan.trims_padding and _shrinks(network, family) else None
    folded = family.normalisation if folds_normalisation else None
    graph = Graph(network.size_hw, folded, any_size=size_step is not None)
    candidates = family.decode(graph, graph.run(network), network)
    nms.add_outputs(graph, candidates, classes, network.size_hw, plan.nms_iou)
    return Network(graph.model, network.size_hw, (MAX_OBJECTS, 4), network.batches, size_step)


def _shrinks(network: Network, family: Family) -> bool:
    """Whether it keeps its family's layout on the flattest and on the narrowest input."""
    step, (height, width) = family.size_step, network.size_hw
    if step is None or height % step or width % step:
        return False
    smaller = (onnx_file.at_size(network, size) for size in ((step, width), (height, step)))
    classes = family.count_classes(network)
    return all(each and family.count_classes(each) == classes for each in smaller)


def load_classifier(plan: ClassifierPlan) -> Network:
    network = plan.load(plan.weights, plan.size_hw)
    if len(network.output_dims) != 1:
        raise BuildError(
            f"{plan.weights} gives {list(network.output_dims)} for an image, "
            "but a classifier gives [classes]."
        )
    _check_labels(plan, network.output_dims[0])
    return network


def classifier(plan: ClassifierPlan, network: Network, folds_normalisation: bool) -> Network:
    """The network and its softmax."""
    graph = Graph(network.size_hw, plan.normalisation if folds_normalisation else None)
    graph.output("SCORES", graph.op("Softmax", graph.run(network)), network.output_dims)
    return Network(graph.model, network.size_hw, network.output_dims, network.batches)


def _check_labels(plan: DetectorPlan | ClassifierPlan, classes: int) -> None:
    if classes != len(plan.labels):
        raise BuildError(
            f"{plan.weights} has {classes} classes, but there are {len(plan.labels)} labels."
        )
