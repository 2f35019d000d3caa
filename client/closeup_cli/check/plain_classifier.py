"""A classifier in plain NumPy, one crop at a time."""

import math
from fractions import Fraction

import numpy as np

from closeup_cli.check import plain_pixels as pixels
from closeup_cli.check.plain_pixels import Box, Edges, Lean
from closeup_cli.check.unedited import Unedited
from closeup_runtime.tensors import Array
from closeup_server.plan.classifier_plan import ClassifierPlan


class PlainClassifier:
    def __init__(self, plan: ClassifierPlan) -> None:
        self._plan, source = plan, plan.source
        self._network = Unedited(source.weights, source.load, source.output_name)

    def edges(self, rgb: Array, box: Box) -> Edges:
        route, edges = self._plan.route, []
        for axis, size in enumerate(rgb.shape[1::-1]):
            # Exact, since a box comes in tenths of a pixel and the settings in decimals.
            start, stop, first, last, margin = (
                Fraction(f"{each:.6f}")
                for each in (*box[axis::2], *route.region[axis::2], route.margin)
            )
            first, last = first - margin * (last - first), last + margin * (last - first)
            low, high = start + first * (stop - start), start + last * (stop - start)
            edges.append((max(math.floor(low), 0), min(math.ceil(high), size)))
        (left, right), (top, bottom) = edges
        return left, top, right, bottom

    def resize(self, rgb: Array, edges: Edges, lean: Lean = (1, 1)) -> Array:
        settings, size = self._plan.resize, self._plan.source.size_hw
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
        values = self._network(pixels.network_input(tensor, self._plan.normalisation)).ravel()
        if self._plan.activation == "Softmax":
            values = np.exp(values - np.logaddexp.reduce(values))
        elif self._plan.activation == "Sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        return values
