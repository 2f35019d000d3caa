"""A window says which part of the photo a network sees. Planning one touches no pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from closeup_runtime.settings import Fitting
from closeup_runtime.tensors import Array

# x1, y1, x2, y2. Here as everywhere, (0, 0) is the outer corner of the first pixel.
PixelBox = tuple[int, int, int, int]

_CLOCKWISE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@dataclass(frozen=True)
class Windows:
    """N windows, of one photo or of several."""

    # [N, 3, 3], from x and y in the network's input to x and y in the photo.
    matrices: Array
    # [N, 2] each. The photo shows in this much of the input, from this top and left on.
    # The rest is padding.
    sizes_hw: Array
    corners: Array
    # [N] objects: the Mask of what each one shows, if the background is to be filled in.
    masks: Array | None = None

    def __len__(self) -> int:
        return len(self.matrices)

    def __getitem__(self, chosen: slice | list[int] | Array) -> "Windows":
        masks = None if self.masks is None else self.masks[chosen]
        return Windows(self.matrices[chosen], self.sizes_hw[chosen], self.corners[chosen], masks)


def onto(boxes_xyxy: ArrayLike, fitting: Fitting) -> Windows:
    """A window for each box of whole pixels."""
    boxes = np.asarray(boxes_xyxy, np.int64).reshape(-1, 4)
    starts, sides = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    sizes_hw, corners = _placed(sides[:, ::-1], fitting)
    scales = sides / sizes_hw[:, ::-1]
    if fitting.fit == "center_crop":
        scales = scales.min(axis=1, keepdims=True)
        shifts = starts + (sides - scales * sizes_hw[:, ::-1]) / 2
    else:
        shifts = starts - scales * corners[:, ::-1]
    return Windows(_scalings(scales, shifts), sizes_hw, corners)


def from_matrices(matrices: ArrayLike, fitting: Fitting) -> Windows:
    """Windows from matrices that fill the whole input. If it pads, each picture keeps its shape."""
    stacked = np.asarray(matrices, float).reshape(-1, 3, 3)
    if not fitting.pads:
        sizes_hw = np.full((len(stacked), 2), fitting.size_hw)
        return Windows(stacked, sizes_hw, np.zeros_like(sizes_hw))
    whole_wh = np.array(fitting.size_hw[::-1])
    outline = to_photo(_CLOCKWISE * whole_wh, stacked)
    edges = np.linalg.norm(outline - np.roll(outline, -1, axis=1), axis=2)
    # The longer of each two opposite edges, in whole pixels.
    sides_wh = np.maximum(edges[:, :2], edges[:, 2:]).round(4).round().clip(1).astype(np.int64)
    sizes_hw, corners = _placed(sides_wh[:, ::-1], fitting)
    scales = whole_wh / sizes_hw[:, ::-1]
    return Windows(stacked @ _scalings(scales, -scales * corners[:, ::-1]), sizes_hw, corners)


def all_of(sizes_hw: ArrayLike) -> Array:
    """The box of each whole photo."""
    sizes_wh = np.asarray(sizes_hw, np.int64).reshape(-1, 2)[:, ::-1]
    return np.concatenate([np.zeros_like(sizes_wh), sizes_wh], axis=1)


def onto_all(sizes_hw: ArrayLike, fitting: Fitting) -> Windows:
    return onto(all_of(sizes_hw), fitting)


def placements(windows: Windows, fitting: Fitting) -> Array:
    """For closeup_preprocess: each window's corner, its size, and the size of the whole input."""
    placed = np.empty((len(windows), 3, 2), np.int32)
    placed[:, 0], placed[:, 1], placed[:, 2] = windows.corners, windows.sizes_hw, fitting.size_hw
    if step := fitting.size_step:
        # Half a step of padding stays: with less, boxes at the photo's edge move.
        trimmed = -(-(windows.sizes_hw + step // 2) // step) * step
        placed[:, 2] = np.minimum(trimmed, fitting.size_hw)
    return placed


def to_photo(points_xy: Array, matrices: Array) -> Array:
    """From the network's input. `points_xy` is [N, points, 2], and `matrices` is [N, 3, 3]."""
    mapped = points_xy @ matrices[:, :, :2].swapaxes(1, 2) + matrices[:, np.newaxis, :, 2]
    points: Array = mapped[..., :2] / mapped[..., 2:]
    return points


def _scalings(scales_xy: Array, shifts_xy: Array) -> Array:
    matrices = np.zeros((len(scales_xy), 3, 3))
    matrices[:, 0, 0], matrices[:, 1, 1], matrices[:, 2, 2] = scales_xy[:, 0], scales_xy[:, -1], 1
    matrices[:, :2, 2] = shifts_xy
    return matrices


def _placed(sizes_hw: Array, fitting: Fitting) -> tuple[Array, Array]:
    """The size and the corner of each picture inside the input."""
    most = np.array(fitting.size_hw)
    if not fitting.pads:
        return np.full(sizes_hw.shape, most), np.zeros_like(sizes_hw)
    if fitting.fit == "pad_right":
        # As PaddleOCR feeds a line of text: at full height, and squeezed only if it is too long.
        sizes = np.full(sizes_hw.shape, most)
        sizes[:, 1] = np.minimum(-(-sizes_hw[:, 1] * most[0] // sizes_hw[:, 0]), most[1])
        return sizes, np.zeros_like(sizes)
    # Each side, if the other one filled the input. Sizes must round as they did in training:
    # one pixel off costs a detector a point of mAP.
    stretched, others = sizes_hw * most[::-1], sizes_hw[:, ::-1]
    sides = np.rint(stretched / others) if fitting.fit == "centred" else stretched // others
    sizes = np.minimum(np.maximum(sides, 1), most).astype(np.int64)
    return sizes, np.zeros_like(sizes) if fitting.fit == "top_left" else (most - sizes) // 2
