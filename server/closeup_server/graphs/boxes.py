"""A detector's decoded boxes, as tensors of a graph. nms.py takes them from here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from closeup_runtime import rows
from closeup_server.graphs.graph import Graph


@dataclass(frozen=True)
class Points:
    values: str  # [batch, boxes, count * fields]
    count: int  # For each box.
    fields: int  # x and y, or with 3 also a score.


@dataclass(frozen=True)
class Extras:
    """What goes into the rows just as the network gives it."""

    values: str | None = None  # [batch, boxes, count]: an angle, or the weights for a mask.
    count: int = 0
    prototypes: str | None = None  # [batch, pixels, count]
    pixels: int = 0


@dataclass(frozen=True)
class Candidates:
    """A detector's decoded output, with a score for each class: tensors of one graph."""

    count: int  # At the full input size.
    boxes_xyxy: str  # [batch, count, 4]
    class_scores: str  # [batch, count, classes]
    objectness: str | None = None  # [batch, count, 1], a factor on every class
    points: Points | None = None
    extras: Extras = field(default_factory=Extras)


@dataclass(frozen=True)
class Detections:
    """The same with one class for each box."""

    count: int
    boxes_xyxy: str  # [batch, count, 4]
    scores: str  # [batch, count, 1]
    class_ids: str  # [batch, count, 1], as floats
    points: Points | None = None
    extras: Extras = field(default_factory=Extras)

    @property
    def width(self) -> int:
        """Of the rows that `as_rows` makes."""
        return rows.Fields(self.points.count if self.points else 0).width + self.extras.count

    def changed(self, change: Callable[[str, int], str]) -> "Detections":
        """With a change to each tensor that has a row for each box. It is told their widths."""
        own = change(self.boxes_xyxy, 4), change(self.scores, 1), change(self.class_ids, 1)
        points, extras = self.points, self.extras
        if points:
            points = replace(points, values=change(points.values, points.count * points.fields))
        if extras.values:
            extras = replace(extras, values=change(extras.values, extras.count))
        return Detections(self.count, *own, points, extras)


def as_rows(graph: Graph, found: Detections) -> str:
    """One table, with the columns that closeup_runtime/rows.py declares."""
    columns = [found.boxes_xyxy, found.scores, found.class_ids]
    if found.points:
        columns.append(_with_scores(graph, found.points))
    if found.extras.values:
        columns.append(found.extras.values)
    return graph.op("Concat", *columns, axis=2)


def _with_scores(graph: Graph, points: Points) -> str:
    """With a score of 1 where the network gives none."""
    if points.fields == rows.POINT_FIELDS:
        return points.values
    pairs = graph.op("Reshape", points.values, [0, 0, points.count, 2])
    return graph.op("Reshape", graph.op("Pad", pairs, [0] * 7 + [1], 1.0), [0, 0, -1])


def from_centres(graph: Graph, table: str) -> str:
    """x1, y1, x2, y2, from rows that start with a centre and a size."""
    centres, halves = graph.columns(table, 0, 2), graph.op("Mul", graph.columns(table, 2, 4), 0.5)
    corners = graph.op("Sub", centres, halves), graph.op("Add", centres, halves)
    return graph.op("Concat", *corners, axis=2)


def best_class(graph: Graph, found: Candidates | Detections) -> Detections:
    if isinstance(found, Detections):
        return found
    class_ids = graph.op("ArgMax", found.class_scores, axis=2)
    scores = graph.op("GatherElements", found.class_scores, class_ids, axis=2)
    if found.objectness:
        scores = graph.op("Mul", scores, found.objectness)
    class_ids = graph.cast(class_ids)
    return Detections(found.count, found.boxes_xyxy, scores, class_ids, found.points, found.extras)


def from_fractions(graph: Graph, found: Detections) -> Detections:
    scale_xy = [float(side) for side in graph.size_hw[::-1]]
    if points := found.points:
        scales = [*scale_xy, 1.0][: points.fields] * points.count
        points = replace(points, values=graph.op("Mul", points.values, scales))
    return replace(found, boxes_xyxy=graph.op("Mul", found.boxes_xyxy, scale_xy * 2), points=points)
