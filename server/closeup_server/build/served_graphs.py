"""The ONNX graphs that Triton serves for a detector. classifier_graph.py has a classifier's."""

from dataclasses import replace

from onnx import TensorProto

from closeup_runtime import rows
from closeup_server.build.precision import in_its_precision
from closeup_server.config import Layout
from closeup_server.graphs import boxes, nms
from closeup_server.graphs.graph import Graph, Network
from closeup_server.networks.detectors import segmenters
from closeup_server.networks.detectors.family import Family, Trial
from closeup_server.networks.exports import adapt
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.execution import Execution


def detector(
    plan: DetectorPlan,
    folds_normalisation: bool,
    slots: int,
    network: Network | None = None,
    layout: Layout = "ensemble",
) -> list[Network]:
    """The network, its family's box decoding, and NMS: in one graph, or in two.

    With a decoder there are two, and the user's Python runs between them. The ensemble also parts
    them for TensorRT, which would choose FP16 for the boxes and has no profile for what NMS gives.
    The fused layout runs NMS as a second graph, on the host. Rotated boxes get theirs in the door.
    OpenVINO needs no second graph for BF16, since it keeps what follows the last layer in FP32.
    """
    network, family = network or plan.source.load(), plan.source.family
    adapt.warn_if_unbatched(plan.source.weights, network)

    size_step = family.size_step if plan.trims_padding and _shrinks(network, family) else None
    folded = family.normalisation if folds_normalisation else None
    graph = Graph(network.size_hw, folded, any_size=size_step is not None)
    output, first = graph.run(in_its_precision(network, plan.execution, plan.table)), []
    dims = network.output_dims
    if plan.decoder or (plan.execution.accelerator, layout) == ("tensorrt", "ensemble"):
        graph.output("OUTPUT", output, dims)
        first.append(Network(graph.model, network.size_hw, dims, network.batches))
        dims = (nms.MAX_CANDIDATES, rows.Fields().width) if plan.decoder else dims
        graph = Graph.after(replace(network, output_dims=dims))
        output = graph.input
    found = _decoded(graph, output, dims, plan)

    classes = 1 if plan.across_classes else len(plan.labels)
    if not plan.runs_nms:
        nms.add_output_without_nms(graph, found, slots)
    elif not plan.has_nms_in_a_graph:
        slots = nms.add_output_before_nms(graph, found)
    elif layout == "fused" and not first:
        dims = nms.add_candidates(graph, found)
        first.append(Network(graph.model, network.size_hw, dims, network.batches, size_step))
        graph = Graph.after(first[0])
        nms.add_output_for_candidates(graph, found, classes, plan.nms_iou, slots)
    else:
        nms.add_output(graph, found, classes, plan.nms_iou, slots)
    dims = (slots + 1 + plan.fields.prototype_rows, plan.fields.width)
    return [*first, Network(graph.model, network.size_hw, dims, network.batches, size_step)]


def _decoded(
    graph: Graph, output: str, dims: tuple[int, ...], plan: DetectorPlan
) -> boxes.Detections:
    source, table = plan.source, output
    if source.table_dims:
        table, dims = segmenters.table_in(graph, output, source.table_dims), source.table_dims
    found = boxes.best_class(graph, source.family.decode(graph, table, dims, source.reading))
    if source.reading.box_units == "fractions":
        found = boxes.from_fractions(graph, found)
    if plan.masks:
        found = segmenters.add_prototypes(graph, found, output, dims, plan.fields.prototype_rows)
    return found


def in_its_type(graph: Network, execution: Execution, layout: Layout) -> Network:
    """In the fused layout, DALI writes an FP16 network's normalised input in FP16."""
    tensor = graph.model.graph.input[0].type.tensor_type
    if (layout, execution.precision, tensor.elem_type) == ("fused", "fp16", TensorProto.FLOAT):
        # A Cast follows it in any case.
        tensor.elem_type = TensorProto.FLOAT16
    return graph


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
    return all(each and family.read(Trial(each.size_hw, each.samples[0])) for each in smaller)
