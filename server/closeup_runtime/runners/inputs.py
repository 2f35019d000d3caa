"""The inputs of the two DALI pipelines, as both layouts feed them."""

import numpy as np

from closeup_runtime.cascade.windows import Windows
from closeup_runtime.settings import Fitting, Size
from closeup_runtime.tensors import Array

# A placement. A pipeline always gives all of its outputs, so without a detector it makes one pixel.
NO_DETECTOR = np.array([(0, 0), (1, 1), (1, 1)], np.int32)


def for_preprocess(file: bytes, placement: Array) -> dict[str, Array]:
    """A batch of one that makes a frame of a file."""
    encoded = np.frombuffer(file, np.uint8)
    return {"ENCODED": encoded[np.newaxis], "PLACEMENT": placement[np.newaxis]}


def for_crop(
    windows: Windows, fitting: Fitting, origin_xy: tuple[int, int] = (0, 0)
) -> dict[str, Array]:
    """A batch of one, less its frame, which starts at `origin_xy` of the photo."""
    matrices = windows.matrices
    if any(origin_xy):
        matrices = matrices - np.reshape([*origin_xy, 0], (3, 1)) * matrices[:, 2:]
    inputs = {"WINDOWS": matrices.astype(np.float32)[np.newaxis]}
    if fitting.pads:
        strips = blanks(windows, np.arange(len(windows)), fitting.size_hw)
        inputs["BLANKS"] = strips.reshape(1, -1, 2, 3)
    if fitting.fills_background:
        inputs["MASKS"] = masks(windows, fitting.size_hw)[np.newaxis]
    return inputs


def masks(windows: Windows, size_hw: Size) -> Array:
    """[N, height, width, 1]: 1 where the pixel of the photo under a crop's pixel is the object's.

    Windows without masks, such as a caller's own crops, keep all their pixels.
    """
    kept = np.ones((len(windows), *size_hw, 1), np.uint8)
    for place, mask in enumerate(() if windows.masks is None else windows.masks):
        matrix = windows.matrices[place]
        # Rounding keeps a point on the border of two pixels from falling into the earlier one.
        columns, rows = (
            np.floor((matrix[n, n] * (np.arange(side) + 0.5) + matrix[n, 2]).round(6))
            for n, side in enumerate(size_hw[::-1])
        )
        kept[place, ..., 0] = mask.covers(columns, rows)
    return kept


def blanks(windows: Windows, numbers: Array, size_hw: Size) -> Array:
    """[N, 4, 2, 3], as model_repository/closeup_crop_imagenet/config.pbtxt describes them.

    `numbers` has each window's place among those of its frame.
    """
    ends = windows.corners + windows.sizes_hw
    strips = np.zeros((len(windows), 4, 2, 3), np.float32)
    starts, extents = strips[:, :, 0], strips[:, :, 1]
    starts[..., 0], extents[:] = numbers[:, np.newaxis], (1, *size_hw)
    extents[:, 0, 1], extents[:, 1, 2] = windows.corners.T
    starts[:, 2, 1], starts[:, 3, 2] = ends.T
    extents[:, 2, 1], extents[:, 3, 2] = (size_hw - ends).T
    return strips
