"""A detector in plain NumPy, one image at a time."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from closeup_cli.check import plain_pixels as pixels
from closeup_cli.check.plain_pixels import Box
from closeup_cli.check.unedited import Unedited
from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Size
from closeup_server.plan.detector_plan import DetectorPlan


@dataclass(frozen=True)
class Found:
    box: Box
    class_id: int
    label: str
    score: float
    min_score: float  # Its class's threshold.


def overlap(a: Box, b: Box) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return shared / (areas - shared) if shared else 0


class PlainDetector:
    def __init__(self, plan: DetectorPlan) -> None:
        self._plan, self._family = plan, plan.source.family
        self._network = Unedited(plan.source.weights, plan.source.load, None)

    def placement(self, photo_hw: Size) -> tuple[int, int, int, int]:
        """The photo's top, left, height and width in the detector's input."""
        size, fit = self._plan.source.size_hw, self._family.letterbox.fit
        if fit == "stretch":
            return 0, 0, *size
        ratio = min(map(Fraction, size, photo_hw))
        whole = (round(x * ratio) if fit == "centred" else int(x * ratio) for x in photo_hw)
        height, width = (max(side, 1) for side in whole)
        if fit == "centred":
            return (size[0] - height) // 2, (size[1] - width) // 2, height, width
        return 0, 0, height, width

    def letterbox(self, rgb: Array) -> Array:
        top, left, height, width = self.placement(pixels.size_of(rgb))
        settings = self._family.letterbox
        small = pixels.resize(rgb, (height, width), "bilinear" if settings.antialias else "linear")
        return pixels.paste(small, self._plan.source.size_hw, top, left, settings.fill)

    def detect(self, tensor: Array, photo_hw: Size, slack: float = 0) -> list[Found]:
        """Best first, with those that miss their threshold by up to `slack`."""
        plan, chw = self._plan, pixels.network_input(tensor, self._family.normalisation)
        size_hw = pixels.size_of(chw[0])
        boxes, scores, class_ids = self._family.decode_plainly(self._network(chw), size_hw)
        kept: list[Found] = []
        for index in np.argsort(-scores, kind="stable"):
            class_id, score = int(class_ids[index]), float(scores[index])
            min_score = plan.class_min_scores.get(class_id, plan.min_score)
            is_wanted = plan.class_ids is None or class_id in plan.class_ids
            if not (is_wanted and score >= max(min_score - slack, 0.01)):
                continue
            new = Found(tuple(boxes[index]), class_id, plan.labels[class_id], score, min_score)
            rivals = (x for x in kept if self._family.needs_nms and x.class_id == class_id)
            if all(overlap(each.box, new.box) <= plan.nms_iou for each in rivals):
                kept.append(new)
        placed = (replace(x, box=self._on_photo(x.box, photo_hw)) for x in kept)
        return [x for x in placed if x.box[2] - x.box[0] >= 0.1 and x.box[3] - x.box[1] >= 0.1]

    def _on_photo(self, box: Box, photo_hw: Size) -> Box:
        top, left, height, width = self.placement(photo_hw)
        x1, x2 = (np.clip((x - left) / width, 0, 1) * photo_hw[1] for x in box[::2])
        y1, y2 = (np.clip((y - top) / height, 0, 1) * photo_hw[0] for y in box[1::2])
        return x1, y1, x2, y2
