"""The detector and the classifiers, one image at a time, as their files give them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from closeup_cli.check import plain_pixels as pixels
from closeup_cli.check.plain_pixels import Box, Edges, Lean
from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Network, Size
from closeup_server.plan.classifier_plan import ClassifierPlan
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


class Unedited:
    def __init__(self, weights: Path, build: Callable[[], Network], output: str | None) -> None:
        # The catalogue's safetensors have no graph but ours.
        is_onnx = weights.suffix != ".safetensors"
        model = onnx.load(weights, "protobuf") if is_onnx else build().model
        constants = {each.name for each in model.graph.initializer}
        (self._input,) = (each for each in model.graph.input if each.name not in constants)
        tensor = self._input.type.tensor_type
        dims = [dim.dim_value for dim in tensor.shape.dim]
        self._channels_last = dims[1] != 3 and (dims[3] == 3 or (dims[3] == 1 and dims[1] != 1))
        self._is_grey = dims[3 if self._channels_last else 1] == 1
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self._output = output or next(
            each.name for each in model.graph.output if len(each.type.tensor_type.shape.dim) != 5
        )
        # Only the declared shapes go, so that it also takes a trimmed letterbox.
        for each in (self._input, *model.graph.output):
            each.type.tensor_type.ClearField("shape")
        del model.graph.value_info[:]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, chw: Array) -> Array:
        if self._is_grey:
            chw = (0.299 * chw[0] + 0.587 * chw[1] + 0.114 * chw[2])[None]
        image = chw.transpose(1, 2, 0) if self._channels_last else chw
        image = image if self._dtype.kind == "f" else image.round()
        feeds = {self._input.name: image[None].astype(self._dtype)}
        return np.asarray(self._session.run([self._output], feeds)[0][0], float)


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
