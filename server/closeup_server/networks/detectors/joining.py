"""Which of a detector's outputs matter, and how they join into one, with a row for each box.

Only their shapes and their values for noise decide: exporters name and order them as they like.
"""

from dataclasses import dataclass

from closeup_runtime.tensors import Array, Tensors
from closeup_server.networks.detectors import signs


@dataclass(frozen=True)
class Joining:
    # The outputs of a level stand side by side, its boxes first. The levels follow each other.
    names: tuple[tuple[str, ...], ...]
    # Both are empty for a single output, which stays as it is.
    widths: tuple[int, ...] = ()
    levels: tuple[int, ...] = ()  # The rows of each.
    # Of a segmentation model: the channels of its prototypes.
    mask_weights: int = 0

    @classmethod
    def of_one(cls, name: str, mask_weights: int = 0) -> "Joining":
        return cls(((name,),), mask_weights=mask_weights)


def find(outputs: Tensors) -> Joining | None:
    """`outputs` are those for one image."""
    # Feature maps and masks go, and so does a count of the boxes, unless it could hide stale rows.
    maps = [each for each in outputs.values() if each.squeeze().ndim > 2]
    has_ids = any(each.size > 1 and each.dtype.kind == "i" for each in outputs.values())
    tables = {
        name: each.reshape(len(each), -1) if each.ndim else each.reshape(1, 1)
        for name, each in outputs.items()
        if each.squeeze().ndim <= 2 and not (each.size == 1 and has_ids)
    }
    mask_weights = len(maps[0]) if len(maps) == 1 and maps[0].ndim == 3 else 0
    match list(tables.values()):
        case [_]:
            return Joining.of_one(next(iter(tables)), mask_weights)
        case [first, second] if first.shape == second.shape and 4 < len(first) < first.shape[1]:
            # YOLOv9's first output is that of the branch that only helps in training.
            return Joining.of_one(list(tables)[1], mask_weights)

    levels = sorted({len(each) for each in tables.values()}, reverse=True)
    names = [_in_order({n: x for n, x in tables.items() if len(x) == rows}) for rows in levels]
    widths = {tuple(tables[name].shape[1] for name in level) for level in names}
    if len(widths) != 1 or len(names[0]) < 2 or tables[names[0][0]].shape[1] != 4:
        return None
    return Joining(tuple(names), widths.pop(), tuple(levels), mask_weights)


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
