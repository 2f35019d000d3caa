"""Sums up how far the server and the plain loop lie apart in a stage, and how far they may."""

import math
import statistics
from dataclasses import dataclass, field

import numpy as np
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from closeup import DetectedObject
from closeup.accuracy.check import plain_shapes
from closeup.accuracy.check.plain_detector import PlainObject, iou
from closeup.accuracy.check.report import Row
from closeup_runtime.tensors import Array

SAME_BOX_IOU = 0.7
# Objects whose crops are compared.
MOST_OF_A_PHOTO = 16
# Across a box and down it.
_MASK_SAMPLES = 200


@dataclass(frozen=True)
class Tolerances:
    """The limits that depend on the server's device."""

    decoding: tuple[float, float]  # The two limits of PixelTally.
    score: float  # Of a detector.
    value: float  # Of an FP32 classifier.


ON_A_CPU = Tolerances((1, 0.002), 0.01, 0.005)
# Untested on a GPU. Its JPEG decoder rounds otherwise and may not interpolate chroma, and its FP32
# convolutions multiply in TF32. These limits are twice what imitating that on a CPU gives.
ON_A_GPU = Tolerances((2.5, 0.1), 0.02, 0.01)


def tolerances_for(config: ModelConfig) -> Tolerances:
    """The limits for the device on which this inner model runs."""
    kinds = {group.kind for group in config.instance_group}
    return ON_A_GPU if ModelInstanceGroup.KIND_GPU in kinds else ON_A_CPU


@dataclass
class PixelTally:
    """The differences between pictures, in levels of 0-255. Both limits are for each picture."""

    most_mean: float = 1
    most_off: float = 0.002  # The share of its values that may be over 4 levels off.
    means: list[float] = field(default_factory=list)
    shares_off: list[float] = field(default_factory=list)

    def add(self, served: Array, plain: Array) -> None:
        fits = served.shape == plain.shape
        differences = np.abs(served.astype(np.float32) - plain) if fits else np.array(255)
        self.means.append(float(differences.mean()))
        self.shares_off.append(float((differences > 4).mean()))

    def row(self) -> Row:
        mean, off = max(self.means, default=0), max(self.shares_off, default=0)
        difference = f"mean {mean:.2f} levels, {off:.1%} over 4"
        passes = mean <= self.most_mean and off <= self.most_off
        limit = f"{self.most_mean:.1f}, {self.most_off:.1%}"
        return Row(len(self.means), difference, limit, passes)


def for_crops(antialiases: bool) -> PixelTally:
    # DALI and Pillow differ in how a wide filter meets the border, and in when they clip.
    return PixelTally(most_mean=2, most_off=0.1) if antialiases else PixelTally()


def floor(served: list[DetectedObject], is_capped: bool) -> float:
    """The score below which a cap has dropped objects."""
    return served[-1].score if is_capped and served else 0


@dataclass
class ObjectTally:
    """How many of a detector's objects have a twin, and how far apart the twins lie."""

    tolerance: float
    most_offset: float = 0.5
    # NMS can keep either of two boxes whose scores tie, as they often do in FP16.
    unmatched_one_in: int = 50
    most_mask_share: float = 0.01
    compared: int = 0
    unmatched: int = 0
    offsets: list[float] = field(default_factory=list)  # In the detector's pixels.
    point_offsets: list[float] = field(default_factory=list)
    mask_shares: list[float] = field(default_factory=list)

    def add(
        self, served: list[DetectedObject], plain: list[PlainObject], scale: float, floor: float
    ) -> None:
        """Matches one image's objects. `plain` has near misses too, and a cap cut at `floor`."""
        free = list(plain)
        for each in served:
            twins = [x for x in free if x.label == each.label]
            twins = [x for x in twins if abs(x.score - each.score) <= self.tolerance]
            offsets = [np.abs(np.subtract(x.box, each.box)).max() for x in twins]
            twin = twins[int(np.argmin(offsets))] if twins else None
            if twin and (min(offsets) <= 0.2 or iou(twin.box, each.box) >= SAME_BOX_IOU):
                free.remove(twin)
                # A result gives tenths of a pixel.
                self.offsets.append(max(min(offsets) - 0.05, 0) * scale)
                if each.points or twin.points:
                    self.point_offsets.append(max(_point_offset(each, twin) - 0.05, 0) * scale)
                if each.mask or twin.mask:
                    self.mask_shares.append(_mask_difference(each, twin))
            else:
                self.unmatched += 1
        missed = sum(x.score >= max(x.min_score, floor) + self.tolerance for x in free)
        self.unmatched += missed
        self.compared += len(served) + missed

    def rows(self) -> dict[str, Row]:
        offset = statistics.median(self.offsets or [0])
        allowed, most = self.compared // self.unmatched_one_in, self.most_offset
        difference = f"{self.unmatched} unmatched, boxes {offset:.2f} px"
        passes = self.unmatched <= allowed and offset <= most
        rows = {"boxes": Row(self.compared, difference, f"{allowed}, {most} px", passes)}
        if count := len(self.point_offsets):
            offset = statistics.median(self.point_offsets)
            rows["points"] = Row(count, f"{offset:.2f} px", f"{most} px", offset <= most)
        if count := len(self.mask_shares):
            share, most = statistics.mean(self.mask_shares), self.most_mask_share
            rows["masks"] = Row(count, f"{share:.1%} of the pixels", f"{most:.0%}", share <= most)
        return rows


def for_objects(precision: str, config: ModelConfig) -> ObjectTally:
    # A detector in INT8 or BF16 is held to the unedited network, so its limits are wider.
    if precision in ("int8", "bf16"):
        return ObjectTally(tolerance=0.15, most_offset=4, unmatched_one_in=5, most_mask_share=0.15)
    return ObjectTally(tolerances_for(config).score)


def _mask_difference(served: DetectedObject, plain: PlainObject) -> float:
    """Of the pixels in either mask, the share that the other lacks. Large masks are sampled."""
    if not (served.mask and plain.mask):
        return 1
    # A little beyond the box, where neither mask should reach.
    columns, rows = (
        np.unique(np.linspace(start - 2, stop + 2, _MASK_SAMPLES).clip(0, side - 1).astype(int))
        for start, stop, side in zip(
            served.box[:2], served.box[2:], served.mask.size[::-1], strict=True
        )
    )
    ours = plain_shapes.served_mask_at(served.mask, columns, rows)
    theirs = plain.mask.at(columns, rows, served.box)
    return float((ours != theirs).sum() / max((ours | theirs).sum(), 1))


def _point_offset(served: DetectedObject, plain: PlainObject) -> float:
    if len(served.points) != len(plain.points):
        return math.inf
    return float(np.abs(np.subtract(served.points, plain.points))[:, :2].max())


@dataclass
class RouteTally:
    compared: int = 0
    wrong: int = 0

    def add(self, served: object, plain: object) -> None:
        self.compared += 1
        self.wrong += served != plain

    def row(self) -> Row:
        return Row(self.compared, f"{self.wrong} routed otherwise", "0", not self.wrong)


@dataclass
class ValueTally:
    """The largest difference in a classifier's output, for each crop."""

    is_exact: bool
    tolerance: float
    differences: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)

    def add(self, difference: float, scale: float) -> None:
        self.differences.append(difference)
        self.scales.append(scale)

    def row(self) -> Row:
        count = len(self.differences)
        if self.is_exact:
            most = max(self.differences, default=0)
            return Row(count, f"most {most:.4f}", f"{self.tolerance}", most <= self.tolerance)
        # Relative, or an unsure classifier's low scores would hide any fault.
        share = sum(self.differences) / max(sum(self.scales), 0.5)
        return Row(count, f"{share:.0%} of the top score", "25%", share <= 0.25)
