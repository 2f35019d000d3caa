"""How far the two sides of one stage lie apart, over all photos, and how far they may."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from closeup import DetectedObject
from closeup_cli.check.plain_detector import Found, overlap
from closeup_runtime.tensors import Array

SCORE_TOLERANCE = 0.01
SAME_BOX_IOU = 0.7
MOST_EXACT_DIFFERENCE = 0.005
# Objects whose crops are compared.
MOST_OF_A_PHOTO = 16


@dataclass(frozen=True)
class Tolerances:
    """Those that depend on the server's device."""

    decoding: tuple[float, float]  # The two limits of Pixels.
    score: float  # Of a detector.
    value: float  # Of an FP32 classifier.


ON_A_CPU = Tolerances((1, 0.002), SCORE_TOLERANCE, MOST_EXACT_DIFFERENCE)
# Untested on a GPU. Its JPEG decoder rounds otherwise and may not interpolate chroma, and its FP32
# convolutions multiply in TF32. These limits are twice what imitating that on a CPU gives.
ON_A_GPU = Tolerances((2.5, 0.1), 0.02, 0.01)


def tolerances_for(config: ModelConfig) -> Tolerances:
    """By where this inner model runs."""
    kinds = {group.kind for group in config.instance_group}
    return ON_A_GPU if ModelInstanceGroup.KIND_GPU in kinds else ON_A_CPU


class Row(NamedTuple):
    compared: int
    difference: str
    limit: str
    passes: bool


@dataclass
class Share:
    same: int = 0
    total: int = 0


@dataclass
class Pixels:
    """In levels of 0-255. Both limits are for each picture."""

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


def for_crops(antialiases: bool) -> Pixels:
    """DALI and Pillow differ in how a wide filter meets the border, and in when they clip."""
    return Pixels(most_mean=2, most_off=0.1) if antialiases else Pixels()


def floor(served: list[DetectedObject], is_capped: bool) -> float:
    """The score below which a cap has dropped objects."""
    return served[-1].score if is_capped and served else 0


@dataclass
class Objects:
    tolerance: float = SCORE_TOLERANCE
    most_offset: float = 0.5
    # NMS can keep either of two boxes whose scores tie, as they often do in FP16.
    unmatched_one_in: int = 50
    compared: int = 0
    unmatched: int = 0
    offsets: list[float] = field(default_factory=list)  # In the detector's pixels.
    point_offsets: list[float] = field(default_factory=list)

    def add(
        self, served: list[DetectedObject], plain: list[Found], scale: float, floor: float
    ) -> None:
        """`plain` includes near misses. Below the score `floor`, a cap has dropped objects."""
        free = list(plain)
        for each in served:
            twins = [x for x in free if x.label == each.label]
            twins = [x for x in twins if abs(x.score - each.score) <= self.tolerance]
            offsets = [np.abs(np.subtract(x.box, each.box)).max() for x in twins]
            twin = twins[int(np.argmin(offsets))] if twins else None
            if twin and (min(offsets) <= 0.2 or overlap(twin.box, each.box) >= SAME_BOX_IOU):
                free.remove(twin)
                # A result gives tenths of a pixel.
                self.offsets.append(max(min(offsets) - 0.05, 0) * scale)
                if each.points or twin.points:
                    self.point_offsets.append(max(_apart(each, twin) - 0.05, 0) * scale)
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
        if self.point_offsets:
            offset = statistics.median(self.point_offsets)
            rows["points"] = Row(
                len(self.point_offsets), f"{offset:.2f} px", f"{most} px", offset <= most
            )
        return rows


def for_objects(precision: str, config: ModelConfig) -> Objects:
    """A detector in INT8 or BF16 is held to the unedited network, so its limits are wider."""
    if precision in ("int8", "bf16"):
        return Objects(tolerance=0.15, most_offset=4, unmatched_one_in=5)
    return Objects(tolerances_for(config).score)


def _apart(served: DetectedObject, plain: Found) -> float:
    if len(served.points) != len(plain.points):
        return math.inf
    return float(np.abs(np.subtract(served.points, plain.points))[:, :2].max())


@dataclass
class Routes:
    compared: int = 0
    wrong: int = 0

    def add(self, served: object, plain: object) -> None:
        self.compared += 1
        self.wrong += served != plain

    def row(self) -> Row:
        return Row(self.compared, f"{self.wrong} routed otherwise", "0", not self.wrong)


@dataclass
class Values:
    """The largest difference for each crop."""

    is_exact: bool
    tolerance: float = MOST_EXACT_DIFFERENCE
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
