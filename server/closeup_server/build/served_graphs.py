"""The ONNX graphs that Triton serves."""

from closeup_server.build.precision import in_its_precision
from closeup_server.errors import BuildError
from closeup_server.graphs import nms
from closeup_server.graphs.graph import Graph, Network
from closeup_server.networks import labels
from closeup_server.networks.detectors.family import Family
from closeup_server.networks.exports import adapt
from closeup_server.plan.classifier_plan import ClassifierPlan
from closeup_server.plan.detector_plan import DetectorPlan


def detector(plan: DetectorPlan, folds_normalisation: bool, slots: int) -> list[Network]:
    """The network, its family's box decoding, and NMS: in one graph, or for TensorRT in two.

    TensorRT would choose FP16 for the boxes too, and has no profile for what NMS gives.
    """
    network, family = plan.source.load(), plan.source.family
    # Only a stand-in for a catalogue file can fail these two here.
    if not family.fits(network):
        raise BuildError(
            f"{plan.source.weights} gives {list(network.output_dims)} for an image, "
            f"but a {family.name} detector gives {family.layout}."
        )
    classes = family.count_classes(network) or len(plan.labels)
    labels.check_count(plan.labels, classes, plan.source.weights, "detector.labels")
    adapt.warn_if_unbatched(plan.source.weights, network)

    size_step = family.size_step if plan.trims_padding and _shrinks(network, family) else None
    folded = family.normalisation if folds_normalisation else None
    graph = Graph(network.size_hw, folded, any_size=size_step is not None)
    output, first = graph.run(in_its_precision(network, plan.execution, "detector")), []
    if plan.execution.accelerator == "tensorrt":
        graph.output("OUTPUT", output, network.output_dims)
        first.append(Network(graph.model, network.size_hw, network.output_dims, network.batches))
        graph = Graph.after(network)
        output = graph.input
    found = family.decode(graph, output, network)
    if isinstance(found, nms.Detections):
        nms.add_output_without_nms(graph, found, slots)
    else:
        nms.add_output(graph, found, classes, network.size_hw, plan.nms_iou, slots)
    return [
        *first,
        Network(graph.model, network.size_hw, (slots + 1, 6), network.batches, size_step),
    ]


def copy_of_output(network: Network) -> Network:
    """Run on the CPU, it brings a GPU model's output to the host in one copy for a whole batch."""
    graph = Graph.after(network)
    graph.output("OUTPUT", graph.input, network.output_dims)
    return Network(graph.model, network.size_hw, network.output_dims)


def _shrinks(network: Network, family: Family) -> bool:
    """Whether it keeps its family's layout on the flattest and on the narrowest input."""
    step, (height, width) = family.size_step, network.size_hw
    if step is None or height % step or width % step:
        return False
    smaller = (adapt.at_size(network, size) for size in ((step, width), (height, step)))
    return all(each and family.fits(each) for each in smaller)


def classifier(plan: ClassifierPlan, network: Network, folds_normalisation: bool) -> Network:
    """The network and its activation."""
    graph = Graph(network.size_hw, plan.normalisation if folds_normalisation else None)
    values, steps = graph.run(network), plan.source.steps
    values = values if steps else graph.op("Flatten", values)
    values = graph.op(plan.activation, values) if plan.activation else values
    if steps:
        # Of thousands of scores at each step, only the best travels on: its place, and itself.
        best = graph.op("ArgMax", values, axis=2)
        score = graph.op("GatherElements", values, best, axis=2)
        values = graph.op("Concat", graph.cast(best), score, axis=2)
    dims = (steps, 2) if steps else (plan.source.count,)
    graph.output("OUTPUT", values, dims)
    return Network(graph.model, network.size_hw, dims, network.batches)
