"""What some models add at the end of each row: points, weights for a mask, or an angle."""

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Extras, Points
from closeup_server.graphs.graph import Graph
from closeup_server.networks.detectors import signs
from closeup_server.networks.detectors.family import Reading, Trial, Units


def read(values: Array, trial: Trial, units: Units, has_classes: bool = True) -> Reading | None:
    """`values` are the columns from the class scores on, or those after a class id."""
    has_weights = values.shape[1] >= trial.mask_weights
    values = values[:, : max(values.shape[1] - trial.mask_weights, 0)]
    readings = []
    for points, fields in _ways(values, trial, has_classes):
        classes = values.shape[1] - points * fields
        scores, rest = values[:, :classes], values[:, classes:]
        if (
            (classes > 0 if has_classes else classes == 0)
            and signs.are_scores(scores)
            and (fields == 2 or signs.are_scores(rest[:, 2::3]))
        ):
            weights = trial.mask_weights if has_weights else 0
            readings.append(Reading(classes or None, units, points, fields, mask_weights=weights))
    return min(readings, key=lambda each: each.classes != trial.labels, default=None)


def are_coordinates(values: Array, trial: Trial) -> bool:
    """Mask weights, angles and logits stay near 0."""
    return bool(values.size) and values.max() > min(trial.size_hw) / 4


def points_in(graph: Graph, rows: str, first: int, reading: Reading) -> Points | None:
    if not reading.points:
        return None
    values = graph.columns(rows, first, first + reading.points * reading.point_fields)
    return Points(values, reading.points, reading.point_fields)


def extras_in(graph: Graph, rows: str, width: int, reading: Reading) -> Extras:
    count = reading.mask_weights + reading.has_angle
    return Extras(graph.columns(rows, width - count, width), count) if count else Extras()


def _ways(values: Array, trial: Trial, has_classes: bool) -> list[tuple[int, int]]:
    """The numbers of points, and of fields in each, that are worth trying."""
    each_form = [trial.point_fields] if trial.point_fields else [3, 2]
    if trial.points is not None:
        return [(trial.points, fields) for fields in each_form]
    rest = values[:, signs.leading_scores(values) if has_classes else 0 :]
    if not are_coordinates(rest, trial):
        return [(0, 2)]
    return [(rest.shape[1] // fields, fields) for fields in each_form if not rest.shape[1] % fields]
