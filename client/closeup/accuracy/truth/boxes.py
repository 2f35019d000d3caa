"""Labelled boxes, whichever format they came in."""

import math
import operator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from closeup._jobs.job import optional_path
from closeup._types import FilePath
from closeup.accuracy.truth.left_out import LeftOut


class BoxFiles(NamedTuple):
    """Where the user has the labelled boxes, if anywhere."""

    coco: Path | None
    yolo: Path | None
    yolo_names: Path | None

    @classmethod
    def of(cls, *paths: FilePath | None) -> "BoxFiles":
        files = cls(*map(optional_path, paths))
        if (files.coco and files.yolo) or (files.yolo_names and not files.yolo):
            raise ValueError("give either coco, or yolo with or without yolo_names")
        return files


class Segmentation(NamedTuple):
    """A labelled mask. It is read only if masks are measured, so a bad one spoils no box."""

    given: Any  # As COCO's JSON has it: polygons, or runs.
    scale_xy: tuple[float, float] = (1, 1)  # From a polygon's numbers to the photo's pixels.

    def scaled(self, across: float, down: float) -> "Segmentation":
        return self._replace(scale_xy=(self.scale_xy[0] * across, self.scale_xy[1] * down))


@dataclass(frozen=True)
class Box:
    label: str
    xywh: tuple[float, ...]
    is_crowd: bool = False
    area: float | None = None  # A mask's, which COCO sorts objects into sizes by.
    mask: Segmentation | None = field(default=None, compare=False)

    def scaled(self, across: float, down: float) -> "Box":
        xywh = tuple(map(operator.mul, self.xywh, (across, down) * 2))
        mask = self.mask and self.mask.scaled(across, down)
        area = self.area and self.area * across * down
        return replace(self, xywh=xywh, area=area, mask=mask)


@dataclass(frozen=True)
class Truth:
    """The ground truth for a detector: each photo's labelled boxes."""

    boxes: dict[Path, list[Box]]
    # The width and height that a photo's boxes refer to, where that is known. None is fractions.
    sizes: dict[Path, tuple[float, float]] | None
    left_out: LeftOut = field(default_factory=LeftOut)
    # Photos that have no label file, and so no objects.
    unlabelled: frozenset[Path] = frozenset()
    # Those that were read, besides the one that the user named.
    files: tuple[Path, ...] = ()

    def in_pixels(self, photo: Path, width: int, height: int) -> list[Box]:
        """Scales a photo's boxes to its size today. ValueError if they can't be this photo's."""
        if self.sizes is None:
            return [box.scaled(width, height) for box in self.boxes[photo]]
        then = self.sizes.get(photo, (width, height))
        scale = width / then[0], height / then[1]
        if not math.isclose(*scale, rel_tol=0.02):
            raise ValueError(
                f"it is {width}x{height} upright, but was labelled as {then[0]:g}x{then[1]:g}"
            )
        for box in self.boxes[photo]:
            if box.xywh[0] > then[0] or box.xywh[1] > then[1]:
                raise ValueError(
                    f"the box {list(box.xywh)} lies outside its {then[0]:g}x{then[1]:g} pixels"
                )
        return [box.scaled(*scale) for box in self.boxes[photo]]
