"""A detector's decoded boxes, as tensors of a graph. nms.py takes them from here."""

from dataclasses import dataclass, replace

from closeup_server.graphs.graph import Graph


@dataclass(frozen=True)
class Points:
    values: str  # [batch, boxes, count * fields]
    count: int  # For each box.
    fields: int  # x and y, or with 3 also a score.


@dataclass(frozen=True)
class Candidates:
    """A detector's decoded output, with a score for each class: tensors of one graph."""

    count: int  # At the full input size.
    boxes_xyxy: str  # [batch, count, 4]
    class_scores: str  # [batch, count, classes]
    objectness: str | None = None  # [batch, count, 1], a factor on every class
    points: Points | None = None


@dataclass(frozen=True)
class Detections:
    """The same with one class for each box."""

    count: int
    boxes_xyxy: str  # [batch, count, 4]
    scores: str  # [batch, count, 1]
    class_ids: str  # [batch, count, 1], as floats
    points: Points | None = None


def from_centres(graph: Graph, rows: str) -> str:
    """x1, y1, x2, y2, from rows that start with a centre and a size."""
    centres, halves = graph.columns(rows, 0, 2), graph.op("Mul", graph.columns(rows, 2, 4), 0.5)
    corners = graph.op("Sub", centres, halves), graph.op("Add", centres, halves)
    return graph.op("Concat", *corners, axis=2)


def best_class(graph: Graph, found: Candidates | Detections) -> Detections:
    if isinstance(found, Detections):
        return found
    class_ids = graph.op("ArgMax", found.class_scores, axis=2)
    scores = graph.op("GatherElements", found.class_scores, class_ids, axis=2)
    if found.objectness:
        scores = graph.op("Mul", scores, found.objectness)
    return Detections(found.count, found.boxes_xyxy, scores, graph.cast(class_ids), found.points)


def from_fractions(graph: Graph, found: Detections) -> Detections:
    scale_xy = [float(side) for side in graph.size_hw[::-1]]
    if points := found.points:
        scales = [*scale_xy, 1.0][: points.fields] * points.count
        points = replace(points, values=graph.op("Mul", points.values, scales))
    return replace(found, boxes_xyxy=graph.op("Mul", found.boxes_xyxy, scale_xy * 2), points=points)
