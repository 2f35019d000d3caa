"""What sets one kind of detector apart: how it is fed, and how its output is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from closeup_runtime.tensors import Array
from closeup_server.graphs.boxes import Candidates, Detections
from closeup_server.graphs.graph import Graph, Normalisation, Size

Fit = Literal["top_left", "centred", "stretch"]
Units = Literal["pixels", "fractions"]


@dataclass(frozen=True)
class Letterbox:
    """How a photo is brought to the detector's size."""

    fit: Fit
    antialias: bool = False
    fill: int = 114


@dataclass(frozen=True)
class Trial:
    """A detector's output for noise, and what its file or the configuration says about it."""

    size_hw: Size
    output: Array  # For one image.
    # If joining.py made it from several outputs: the columns of each, and the rows of each level.
    widths: tuple[int, ...] = ()
    levels: tuple[int, ...] = ()
    labels: int | None = None
    points: int | None = None
    point_fields: int | None = None
    mask_weights: int = 0
    has_nms: bool = False
    class_columns: tuple[int, ...] = ()  # Among the scores.

    @property
    def dims(self) -> tuple[int, ...] | None:
        """Those of a detector with one output."""
        return None if self.widths else self.output.shape


@dataclass(frozen=True)
class Reading:
    """What varies between the files of one family."""

    classes: int | None  # None where the output has class ids in place of a score for each.
    box_units: Units | None = None  # None where the family computes the boxes itself.
    points: int = 0
    point_fields: int = 2  # x and y, or with 3 also a score.
    gives_corners: bool = False  # For a family whose boxes may also be a centre and a size.
    class_columns: tuple[int, ...] = ()  # Among the scores, where some are no class.
    has_softmax: bool = False
    strides: tuple[int, ...] = ()
    anchors: int = 1  # In each grid cell.
    # Of a row's last columns: the weights for a mask, or else the angle of a rotated box.
    mask_weights: int = 0
    has_angle: bool = False
    # A guess that the user should know of.
    remark: str | None = None


class Decoded(NamedTuple):
    """One image's boxes in NumPy, in the units of the reading."""

    boxes_xyxy: Array
    scores: Array
    class_ids: Array
    # [boxes, points * point_fields]. An angle, or the weights for a mask, are the last columns.
    points: Array | None = None


@dataclass(frozen=True)
class Family:
    """All but the functions and the fields with compare=False are part of a build's digest."""

    # The models that are exported in this layout. The first names the family.
    names: tuple[str, ...]
    letterbox: Letterbox
    normalisation: Normalisation
    # The output's dims for one image, in words, for error messages.
    layout: str
    # None if the output is not of this family.
    read: Callable[[Trial], Reading | None]
    # From the output's name in the graph. The dims are those of one image's output.
    decode: Callable[[Graph, str, tuple[int, ...], Reading], Candidates | Detections]
    # The same for one image in NumPy, written apart from `decode`: `closeup check` compares them.
    decode_plainly: Callable[[Array, Size, Reading], Decoded]
    needs_nms: bool = True
    # False if networks that are fed in another way have the same layout.
    is_distinctive: bool = True
    # If `decode` can follow a smaller input: the multiple that its sides must be.
    size_step: int | None = None
    # It misses an object that fills its input, and so gets a second look at half the size.
    needs_room: bool = False
    other_names: tuple[str, ...] = field(default=(), compare=False)
    # Whether boxes in fractions of the image are usual, and so need no `box_units`.
    may_give_fractions: bool = field(default=False, compare=False)
    # If its members are normalised in several ways: those whose way `normalisation` is.
    normalised_like: str | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def all_names(self) -> tuple[str, ...]:
        return self.names + self.other_names


UNIT_RANGE = Normalisation(std=(255, 255, 255))
IMAGENET = Normalisation(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375))


def spare_class(which: Literal["first", "last"]) -> str:
    """The remark on a column that is left out only because the labels are one short."""
    return (
        f"has one class more than there are labels, so its {which} is taken for the background. "
        "If the labels come out shifted, give it a label too"
    )


def corners(cxcywh: Array) -> Array:
    xyxy: Array = cxcywh[:, [0, 1, 0, 1]] + cxcywh[:, [2, 3, 2, 3]] * [-0.5, -0.5, 0.5, 0.5]
    return xyxy
