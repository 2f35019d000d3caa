"""Which of a detector's outputs matter, and how they join into one, with a row for each box.

Only their shapes and their values for noise decide: exporters name and order them as they like.
"""

from dataclasses import dataclass
from typing import NamedTuple

from closeup_runtime.tensors import Array, Tensors
from closeup_server.graphs.graph import Size
from closeup_server.networks.detectors import signs


class Prototypes(NamedTuple):
    """The output of a segmentation model from which it mixes each object's mask."""

    name: str
    channels: int
    size_hw: Size


@dataclass(frozen=True)
class Joining:
    # The outputs of a level stand side by side, its boxes first. The levels follow each other.
    names: tuple[tuple[str, ...], ...]
    # Both are empty for a single output, which stays as it is.
    widths: tuple[int, ...] = ()
    levels: tuple[int, ...] = ()  # The rows of each.
    prototypes: Prototypes | None = None

    @classmethod
    def of_one(cls, name: str, prototypes: Prototypes | None = None) -> "Joining":
        return cls(((name,),), prototypes=prototypes)


def find(outputs: Tensors) -> Joining | None:
    """`outputs` are those for one image."""
    # Feature maps and masks go, and so does a count of the boxes, unless it could hide stale rows.
    maps = [(name, each.shape) for name, each in outputs.items() if each.squeeze().ndim > 2]
    has_ids = any(each.size > 1 and each.dtype.kind == "i" for each in outputs.values())
    tables = {
        name: each.reshape(len(each), -1) if each.ndim else each.reshape(1, 1)
        for name, each in outputs.items()
        if each.squeeze().ndim <= 2 and not (each.size == 1 and has_ids)
    }
    prototypes = None
    match maps:
        case [(name, (channels, height, width))]:
            prototypes = Prototypes(name, channels, (height, width))
    match list(tables.values()):
        case [_]:
            return Joining.of_one(next(iter(tables)), prototypes)
        case [first, second] if first.shape == second.shape and 4 < len(first) < first.shape[1]:
            # YOLOv9's first output is that of the branch that only helps in training.
            return Joining.of_one(list(tables)[1], prototypes)

    levels = sorted({len(each) for each in tables.values()}, reverse=True)
    names = [_in_order({n: x for n, x in tables.items() if len(x) == rows}) for rows in levels]
    widths = {tuple(tables[name].shape[1] for name in level) for level in names}
    if len(widths) != 1 or len(names[0]) < 2 or tables[names[0][0]].shape[1] != 4:
        return None
    return Joining(tuple(names), widths.pop(), tuple(levels), prototypes)


def _in_order(tables: dict[str, Array]) -> tuple[str, ...]:
    """Boxes, scores, class ids, points."""
    boxes = max(tables, key=lambda name: _likeness_to_boxes(tables[name]))

    def place(name: str) -> tuple[bool, bool, int, bool]:
        values = tables[name]
        is_wide_of_scores = values.shape[1] > 1 and not signs.are_scores(values)
        return is_wide_of_scores, values.dtype.kind != "f", values.shape[1], signs.are_whole(values)

    return (boxes, *sorted(tables.keys() - {boxes}, key=lambda name: (place(name), name)))


def _likeness_to_boxes(values: Array) -> tuple[bool, bool, bool, float]:
    """Four classes have four columns too. Logits are mostly negative, and scores small."""
    if values.shape[1] != 4:
        return False, False, False, 0
    is_positive = (values[:, 2:] >= 0).mean() > 0.9 and values[:, 2].any()
    return True, bool(is_positive), not signs.sum_to_one(values), float(values.mean())
