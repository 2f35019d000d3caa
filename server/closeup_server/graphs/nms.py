"""From a detector's boxes to one output of a fixed shape, through NMS for a whole batch."""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from closeup_runtime import rows
from closeup_runtime.settings import LOWEST_SCORE
from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Detections, as_rows
from closeup_server.graphs.graph import Graph, Operand

# The largest TopK that TensorRT accepts.
MAX_CANDIDATES = 3840


def add_output(graph: Graph, found: Detections, classes: int, iou: float, slots: int) -> None:
    """Adds the output that model_repository/closeup_detector/config.pbtxt describes.

    With one class, any two boxes are rivals.
    """
    # One more than the slots, to see whether anything was left without one.
    ranked = max(min(found.count, MAX_CANDIDATES), slots + 1)
    if found.count < ranked or graph.any_size:
        pads = _padding(graph, found.scores, found.count, max(found.count, ranked))
        found = _padded(graph, found, pads)
    scores, class_ids = graph.op("Flatten", found.scores), graph.op("Flatten", found.class_ids)
    boxes, places, weakest = found.boxes_xyxy, None, None
    # Sorting takes longer than NMS itself, so it is only for a detector with too many boxes.
    if found.count > ranked:
        scores, places = graph.top_k(scores, ranked)
        boxes = _take(graph, boxes, places, 4)
        class_ids = graph.op("GatherElements", class_ids, places, axis=1)
        weakest = graph.columns(scores, ranked - 1, ranked)

    survivors = _suppress(graph, _apart(graph, boxes, class_ids, classes), scores, iou, slots)
    _fill_slots(graph, found, survivors, places, weakest, slots)


def add_candidates(graph: Graph, found: Detections) -> tuple[int, int]:
    """Adds an output with the rows that NMS is to choose among, and returns its dims.

    NMS itself reads back from the device, which a CUDA graph can't. This part can be one.
    """
    table, count = as_rows(graph, found), min(found.count, MAX_CANDIDATES)
    if found.count > count:
        scores = graph.op("Flatten", found.scores)
        if graph.any_size:
            # A small input may have fewer rows than the cap.
            pads = _padding(graph, found.scores, found.count, found.count)
            table, scores = graph.op("Pad", table, pads), graph.op("Pad", found.scores, pads)
            scores = graph.op("Flatten", scores)
        _, places = graph.top_k(scores, count)
        table = _take(graph, table, places, found.width)
    count = -1 if graph.any_size else count
    return _add_table(graph, found, table, count, _prototype_rows(graph, found))


def add_output_for_candidates(
    graph: Graph, found: Detections, classes: int, iou: float, slots: int
) -> None:
    """As `add_output`, in a graph whose input is what `add_candidates` has made of `found`.

    A box can only be suppressed by a better one. So the rows below the input LOWEST_SCORE, which
    are nearly all, are left out first, and those above it fare as they would among all.
    """
    candidates, prototypes = graph.input, None
    if pixels := found.extras.pixels:
        count = min(found.count, MAX_CANDIDATES)
        candidates = graph.op("Slice", graph.input, [0], [count], [1])
        prototypes = graph.op("Slice", graph.input, [count], [count + pixels], [1])
    every_score = graph.op("Gather", candidates, rows.SCORE, axis=2)
    is_wanted = graph.op("GreaterOrEqual", every_score, graph.number_input("LOWEST_SCORE"))
    counts = graph.op("ReduceSum", graph.cast(is_wanted), [1], keepdims=0)
    most = graph.op(
        "Cast", graph.op("Max", graph.op("ReduceMax", counts), 1.0), to=TensorProto.INT64
    )
    scores, places = graph.top_k(graph.op("Where", is_wanted, every_score, 0.0), most)
    table = _take(graph, candidates, places, found.width)

    boxes = graph.columns(table, rows.BOX.start, rows.BOX.stop)
    class_ids = graph.op("Gather", table, rows.CLASS_ID, axis=2)
    survivors = _suppress(graph, _apart(graph, boxes, class_ids, classes), scores, iou, slots)

    scores, order = graph.top_k(survivors, graph.op("Min", most, [slots + 1]))
    table = _take(graph, table, order, found.width)
    others = graph.columns(table, rows.SCORE + 1, found.width)
    boxes = graph.columns(table, rows.BOX.start, rows.BOX.stop)
    table = graph.op("Concat", boxes, graph.op("Unsqueeze", scores, [2]), others, axis=2)
    missing = graph.op("Sub", [slots + 1], graph.op("Shape", table, start=1, end=2))
    table = graph.op("Pad", table, graph.op("Mul", missing, [0, 0, 0, 0, 1, 0]))
    if found.count > MAX_CANDIDATES:
        # The candidates are sorted then, and the last has the lowest score that passed their cap.
        weakest = graph.op("Unsqueeze", graph.op("Gather", every_score, [-1], axis=1), [2])
        floor = np.full((slots + 1, found.width), -np.inf)
        floor[-1, rows.SCORE] = 0
        table = graph.op("Max", table, graph.op("Add", floor, weakest))
    _add_table(graph, found, table, slots + 1, prototypes)


def add_output_without_nms(graph: Graph, found: Detections, slots: int) -> None:
    scores = graph.op("Where", graph.op("Greater", found.scores, LOWEST_SCORE), found.scores, 0.0)
    ranked, _ = graph.top_k(graph.op("Flatten", scores), found.count)
    weakest = graph.columns(ranked, found.count - 1, found.count)
    found = _padded(graph, replace(found, scores=scores), [0, 0, 0, 0, slots + 1, 0])
    _fill_slots(graph, found, graph.op("Flatten", found.scores), None, weakest, slots)


def add_output_before_nms(graph: Graph, found: Detections) -> int:
    """Adds an output with a slot for every candidate, best first, and returns their number.

    ONNX has no NMS for rotated boxes, so the front door runs it on those that score enough.
    """
    slots = min(found.count, MAX_CANDIDATES - 1)
    found = _padded(graph, found, [0, 0, 0, 0, 1, 0]) if slots == found.count else found
    _fill_slots(graph, found, graph.op("Flatten", found.scores), None, None, slots)
    return slots


def _fill_slots(
    graph: Graph,
    found: Detections,
    scores: str,
    places: str | None,
    weakest: str | None,
    slots: int,
) -> None:
    """`places` says which row of `found` each of the scores belongs to, if they were sorted.

    If an earlier cap may have dropped boxes, `weakest` is the lowest score that passed it.
    """
    best, order = graph.top_k(scores, slots + 1)
    if places:
        order = graph.op("GatherElements", places, order, axis=1)
    cutoff = graph.columns(best, slots, slots + 1)
    if weakest:
        cutoff = graph.op("Max", cutoff, weakest)
    scores = graph.op("Concat", graph.columns(best, 0, slots), cutoff, axis=1)
    taken = found.changed(lambda tensor, width: _take(graph, tensor, order, width))
    table = as_rows(graph, replace(taken, scores=graph.op("Unsqueeze", scores, [2])))
    _add_table(graph, found, table, slots + 1, _prototype_rows(graph, found))


def _prototype_rows(graph: Graph, found: Detections) -> str | None:
    """They share the one output, so that they take every way that the boxes take."""
    if not (extras := found.extras).prototypes:
        return None
    return graph.op("Pad", extras.prototypes, [0, 0, found.width - extras.count, 0, 0, 0])


def _add_table(
    graph: Graph, found: Detections, table: str, count: int, prototypes: str | None
) -> tuple[int, int]:
    """Adds the output, and returns its dims."""
    table = graph.op("Concat", table, prototypes, axis=1) if prototypes else table
    dims = (count + found.extras.pixels, found.width)
    graph.output("OUTPUT", table, dims)
    return dims


def _padded(graph: Graph, found: Detections, pads: Operand) -> Detections:
    return found.changed(lambda tensor, _: graph.op("Pad", tensor, pads))


def _padding(graph: Graph, scores: str, count: int, wanted: int) -> Operand:
    """Pad's argument that brings [batch, count, k] to [batch, wanted, k]."""
    if not graph.any_size:
        return [0, 0, 0, 0, wanted - count, 0]
    missing = graph.op("Sub", [wanted], graph.op("Shape", scores, start=1, end=2))
    return graph.op("Mul", missing, [0, 0, 0, 0, 1, 0])


def _take(graph: Graph, table: str, order: str, width: int) -> str:
    indices = graph.op("Expand", graph.op("Unsqueeze", order, [2]), [1, 1, width])
    return graph.op("GatherElements", table, indices, axis=1)


def _apart(graph: Graph, boxes: str, class_ids: str, classes: int) -> str:
    return _separate(graph, boxes, class_ids, classes) if classes > 1 else _contained(graph, boxes)


def _contained(graph: Graph, boxes: str) -> str:
    side = float(max(graph.size_hw))
    return graph.op("Clip", boxes, -side, 2 * side)


def _separate(graph: Graph, boxes: str, class_ids: str, classes: int) -> str:
    """Moves each class to a tile of its own, so that one NMS pass serves them all.

    CUDA's NMS loops over classes, and reads from the device in every turn.
    """
    # A network that gives class ids may give one that has no label.
    known = graph.op("Cast", graph.op("Clip", class_ids, 0.0, classes - 1.0), to=TensorProto.INT64)
    shifts = graph.op("Gather", _tile_offsets(classes, 3.0 * max(graph.size_hw)), known)
    return graph.op("Add", _contained(graph, boxes), shifts)


def _tile_offsets(classes: int, tile: float) -> Array:
    """A square of tiles: a single row of many classes would outrun FP32's precision."""
    down, across = np.divmod(np.arange(classes), math.isqrt(classes))
    return np.stack([across * tile, down * tile] * 2, axis=1)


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
