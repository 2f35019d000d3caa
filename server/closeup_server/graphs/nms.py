"""From a detector's boxes to one output of a fixed shape, through NMS for a whole batch."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from closeup_runtime.settings import LOWEST_SCORE
from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Operand, Size

# The largest TopK that TensorRT accepts.
MAX_CANDIDATES = 3840


@dataclass(frozen=True)
class Candidates:
    """A detector's decoded output: tensors of one graph."""

    count: int  # At the full input size.
    boxes_cxcywh: str  # [batch, count, 4], in the input's pixels
    class_scores: str  # [batch, count, classes]
    objectness: str | None = None  # [batch, count, 1], a factor on every class


@dataclass(frozen=True)
class Detections:
    """The output of a detector that needs no NMS."""

    count: int
    boxes_xyxy: str  # [batch, count, 4], in the input's pixels
    scores: str  # [batch, count, 1]
    class_ids: str  # [batch, count, 1]


def add_output(
    graph: Graph, found: Candidates, classes: int, size_hw: Size, iou: float, slots: int
) -> None:
    """Adds the output that model_repository/closeup_detector/config.pbtxt describes."""
    boxes, scores, class_ids = _best_class_for_each_box(graph, found)

    # One more than the slots, to see whether anything was left without one.
    ranked = max(min(found.count, MAX_CANDIDATES), slots + 1)
    if found.count < ranked or graph.any_size:
        pads = _padding(graph, scores, found.count, max(found.count, ranked))
        # CUDA pads no integers.
        tensors = (boxes, scores, graph.cast(class_ids))
        boxes, scores, class_ids = (graph.op("Pad", each, pads) for each in tensors)
        class_ids = graph.op("Cast", class_ids, to=TensorProto.INT64)
    scores, class_ids, weakest = graph.op("Flatten", scores), graph.op("Flatten", class_ids), None
    # Sorting takes longer than NMS itself, so it is only for a detector with too many boxes.
    if found.count > ranked:
        scores, order = graph.top_k(scores, ranked)
        boxes = _take_boxes(graph, boxes, order)
        class_ids = graph.op("GatherElements", class_ids, order, axis=1)
        weakest = graph.columns(scores, ranked - 1, ranked)

    apart = _separate(graph, boxes, class_ids, classes, size_hw)
    survivors = _suppress(graph, apart, scores, iou, slots)
    _fill_slots(graph, boxes, survivors, class_ids, weakest, slots)


def add_output_without_nms(graph: Graph, found: Detections, slots: int) -> None:
    scores = graph.op("Where", graph.op("Greater", found.scores, LOWEST_SCORE), found.scores, 0.0)
    ranked, _ = graph.top_k(graph.op("Flatten", scores), found.count)
    boxes, scores, class_ids = (
        graph.op("Pad", each, [0, 0, 0, 0, slots + 1, 0])
        for each in (found.boxes_xyxy, scores, found.class_ids)
    )
    weakest = graph.columns(ranked, found.count - 1, found.count)
    _fill_slots(
        graph, boxes, graph.op("Flatten", scores), graph.op("Flatten", class_ids), weakest, slots
    )


def _fill_slots(
    graph: Graph, boxes: str, scores: str, class_ids: str, weakest: str | None, slots: int
) -> None:
    """If an earlier cap may have dropped boxes, `weakest` is the lowest score that passed it."""
    best, order = graph.top_k(scores, slots + 1)
    cutoff = graph.columns(best, slots, slots + 1)
    if weakest:
        cutoff = graph.op("Max", cutoff, weakest)
    scores = graph.op("Concat", graph.columns(best, 0, slots), cutoff, axis=1)
    class_ids = graph.cast(graph.op("GatherElements", class_ids, order, axis=1))
    columns = (graph.op("Unsqueeze", each, [2]) for each in (scores, class_ids))
    rows = graph.op("Concat", _take_boxes(graph, boxes, order), *columns, axis=2)
    graph.output("OUTPUT", rows, [slots + 1, 6])


def _best_class_for_each_box(graph: Graph, found: Candidates) -> tuple[str, str, str]:
    """Boxes as x1, y1, x2, y2; scores and class ids as [batch, count, 1]."""
    class_ids = graph.op("ArgMax", found.class_scores, axis=2)
    scores = graph.op("GatherElements", found.class_scores, class_ids, axis=2)
    if found.objectness:
        scores = graph.op("Mul", scores, found.objectness)
    centres = graph.columns(found.boxes_cxcywh, 0, 2)
    halves = graph.op("Mul", graph.columns(found.boxes_cxcywh, 2, 4), 0.5)
    corners = graph.op("Sub", centres, halves), graph.op("Add", centres, halves)
    return graph.op("Concat", *corners, axis=2), scores, class_ids


def _padding(graph: Graph, scores: str, count: int, wanted: int) -> Operand:
    """Pad's argument that brings [batch, count, k] to [batch, wanted, k]."""
    if not graph.any_size:
        return [0, 0, 0, 0, wanted - count, 0]
    missing = graph.op("Sub", [wanted], graph.op("Shape", scores, start=1, end=2))
    return graph.op("Mul", missing, [0, 0, 0, 0, 1, 0])


def _take_boxes(graph: Graph, boxes: str, order: str) -> str:
    indices = graph.op("Expand", graph.op("Unsqueeze", order, [2]), [1, 1, 4])
    return graph.op("GatherElements", boxes, indices, axis=1)


def _separate(graph: Graph, boxes: str, class_ids: str, classes: int, size_hw: Size) -> str:
    """Moves each class to a tile of its own, so that one NMS pass serves them all.

    CUDA's NMS loops over classes, and reads from the device in every turn.
    """
    side = float(max(size_hw))
    contained = graph.op("Clip", boxes, -side, 2 * side)
    offsets = _tile_offsets(classes, 3 * side)
    shifts = graph.op("Gather", offsets, class_ids)
    return graph.op("Add", contained, shifts)


def _tile_offsets(classes: int, tile: float) -> Array:
    """A square of tiles: a single row of many classes would outrun FP32's precision."""
    rows, columns = np.divmod(np.arange(classes), math.isqrt(classes))
    return np.stack([columns * tile, rows * tile] * 2, axis=1)


def _suppress(graph: Graph, boxes: str, scores: str, iou: float, slots: int) -> str:
    """The scores, with 0 for each box that NMS drops."""
    one_class = graph.op("Unsqueeze", scores, [1])
    kept = graph.op(
        "NonMaxSuppression", boxes, one_class, [slots + 1], [float(iou)], [LOWEST_SCORE]
    )
    # NMS lists (image, class, box) for the whole batch; put each back in its own image's row.
    zeros = graph.op("ConstantOfShape", graph.op("Shape", one_class))
    scattered = graph.op("ScatterND", zeros, kept, graph.op("GatherND", one_class, kept))
    return graph.op("Flatten", scattered)
