"""A classifier in plain NumPy, one crop at a time."""

import itertools
from fractions import Fraction

import numpy as np

from closeup_cli.check import plain_alignment
from closeup_cli.check import plain_pixels as pixels
from closeup_cli.check.plain_alignment import Points
from closeup_cli.check.plain_pixels import Edges, Lean
from closeup_cli.check.unedited import Unedited
from closeup_runtime.tensors import Array
from closeup_server.graphs.class_layer import ClassVectors
from closeup_server.plan.classifier_plan import ClassifierPlan


class PlainClassifier:
    def __init__(self, plan: ClassifierPlan, learned: ClassVectors | None = None) -> None:
        self._plan, self._learned, source = plan, learned, plan.source
        self._network = Unedited(source.weights, source.load, source.output_name)

    def crop(self, rgb: Array, edges: Edges, points: Points, lean: Lean = (1, 1)) -> Array:
        settings, size = self._plan.resize, self._plan.source.size_hw
        if template := self._plan.route.template:
            nearest = settings.interpolation == "nearest"
            return plain_alignment.aligned(rgb, points, template, size, nearest)
        left, top, right, bottom = edges
        sides = bottom - top, right - left
        ratios = list(map(Fraction, size, sides))
        if settings.fit == "pad":
            rows, columns = (max(int(side * min(ratios)), 1) for side in sides)
            small = pixels.resize(rgb, (rows, columns), settings.interpolation, edges, lean)
            corner = (size[0] - rows) // 2, (size[1] - columns) // 2
            return pixels.paste(small, size, *corner, settings.fill)
        down = across = 0.0
        if settings.fit == "center_crop":
            down, across = (
                float(x - y / max(ratios)) / 2 for x, y in zip(sides, size, strict=True)
            )
        box = (left + across, top + down, right - across, bottom - down)
        return pixels.resize(rgb, size, settings.interpolation, box, lean)

    def values(self, tensor: Array) -> Array:
        """For text, a row for each step."""
        values = self._network(pixels.network_input(tensor, self._plan.normalisation))
        values = values if self._plan.head == "text" else values.ravel()
        if self._learned:
            values = _by_examples(values, self._learned)
        elif self._plan.activation == "Softmax":
            values = np.exp(values - np.logaddexp.reduce(values, axis=-1, keepdims=True))
        elif self._plan.activation == "Sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        return values

    def best(self, values: Array) -> tuple[str, float]:
        """The top class or the text, and its score."""
        labels = self._plan.labels or []
        if self._plan.head != "text":
            return labels[values.argmax()], float(values.max())
        firsts = (next(run) for place, run in itertools.groupby(values, np.argmax) if place)
        read = [(labels[step.argmax()], step.max()) for step in firsts]
        text = "".join(character for character, _ in read).strip()
        return text, float(np.mean([score for _, score in read])) if text else 0


def _by_examples(features: Array, learned: ClassVectors) -> Array:
    """Each class's score. For "none of these", all are 0."""
    direction = features / max(float(np.linalg.norm(features)), 1e-12)
    own, rivals = learned.classes @ direction, []
    if learned.thresholds is not None:
        rivals = [max([learned.thresholds[own.argmax()], *(learned.others @ direction)])]
    logits = np.append(own, rivals) * learned.sharpness
    scores: Array = np.exp(logits - np.logaddexp.reduce(logits))[: len(own)]
    return scores if logits.argmax() < len(own) else np.zeros_like(scores)
