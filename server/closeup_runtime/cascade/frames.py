"""A frame is a decoded photo. It lies on the GPU, in the frame store, or in this process."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from closeup_runtime.cascade import windows
from closeup_runtime.cascade.windows import Window
from closeup_runtime.settings import Fitting, Size
from closeup_runtime.tensors import Array, OnDevice

# Of Lanczos, the widest filter: so many of the input's pixels to each side.
_FILTER_RADIUS = 3
_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


@dataclass(frozen=True)
class Frame:
    tensor: Array | OnDevice  # [1, height, width, 3], or empty if the frame is in the store.
    parameters: Mapping[str, str] = field(default_factory=dict)  # Its place in the store.


def for_preprocess(file: bytes, placement: Sequence[Size]) -> dict[str, Array]:
    """The inputs that make a frame of a file."""
    encoded = np.frombuffer(file, np.uint8)[np.newaxis]
    return {"ENCODED": encoded, "PLACEMENT": np.array([placement], np.int32)}


def for_stage(
    frame: Frame, sampled: Sequence[Window], fitting: Fitting
) -> dict[str, Array | OnDevice]:
    """A frame that each call copies is cut down to what the windows touch."""
    tensor, origin = frame.tensor, (0, 0)
    if isinstance(tensor, np.ndarray) and tensor.size:
        left, top, right, bottom = _touched(sampled, tensor.shape[1:3])
        tensor, origin = tensor[:, top:bottom, left:right], (left, top)
    return {"FRAME": tensor, **describing(sampled, fitting, origin)}


def describing(
    sampled: Sequence[Window], fitting: Fitting, origin_xy: tuple[int, int] = (0, 0)
) -> dict[str, Array]:
    """The windows as tensors, for a frame that starts at `origin_xy` of the photo."""
    matrices = np.array([[each.matrix for each in sampled]], float)
    if any(origin_xy):
        matrices[..., :2, :] -= np.reshape(origin_xy, (2, 1)) * matrices[..., 2:, :]
    inputs = {"WINDOWS": matrices.astype(np.float32)}
    if fitting.pads:
        strips = [_blanks(number, each, fitting.size_hw) for number, each in enumerate(sampled)]
        inputs["BLANKS"] = np.array(strips, np.float32).reshape(1, -1, 2, 3)
    return inputs


def _blanks(number: int, window: Window, size_hw: Size) -> list[tuple[int, ...]]:
    """As model_repository/closeup_crop_imagenet/config.pbtxt describes them."""
    (top, left), (rows, columns) = window.corner, size_hw
    bottom, right = top + window.size_hw[0], left + window.size_hw[1]
    return [
        (number, 0, 0, 1, top, columns),
        (number, 0, 0, 1, rows, left),
        (number, bottom, 0, 1, rows - bottom, columns),
        (number, 0, right, 1, rows, columns - right),
    ]


def _touched(sampled: Sequence[Window], frame_hw: Sequence[int]) -> windows.PixelBox:
    """With all that a filter reaches, so that the pixels equal those from the whole frame."""
    lows, highs = [], []
    for window in sampled:
        sides = np.array(window.size_hw[::-1])
        corners = windows.to_photo(_CORNERS * sides + window.corner[::-1], window)
        low, high = corners.min(axis=0), corners.max(axis=0)
        reach = _FILTER_RADIUS * np.maximum((high - low) / sides, 1) + 1
        lows.append(low - reach)
        highs.append(high + reach)
    # An aligned window may lie outside the frame, and then repeats the nearest pixels.
    left, top = np.min(lows, axis=0).clip(0, np.array(frame_hw[::-1]) - 1)
    right, bottom = np.max(highs, axis=0).clip(1)
    return int(left), int(top), math.ceil(right), math.ceil(bottom)
