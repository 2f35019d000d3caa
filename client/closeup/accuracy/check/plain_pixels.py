"""Resizing and normalising, in NumPy and Pillow."""

import numpy as np
from PIL import Image

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Normalisation, Size

Box = tuple[float, float, float, float]
# Left, top, right and bottom, in whole pixels.
Edges = tuple[int, int, int, int]
# Down and across, -1 or 1: which way "nearest" goes from halfway between two pixels.
TieBreak = tuple[int, int]


def size_of(rgb: Array) -> Size:
    return rgb.shape[0], rgb.shape[1]


def size_in(edges: Edges) -> Size:
    return edges[3] - edges[1], edges[2] - edges[0]


def resize(
    rgb: Array,
    size_hw: Size,
    interpolation: str,
    box: Box | None = None,
    tie_break: TieBreak = (1, 1),
) -> Array:
    """Resizes `rgb`, or its part `box`, whose rim then blends with the next pixels."""
    x1, y1, x2, y2 = box or (0, 0, rgb.shape[1], rgb.shape[0])
    if interpolation == "linear":
        rows = _linear(rgb, y1, y2, size_hw[0])
        resized = _linear(rows.swapaxes(0, 1), x1, x2, size_hw[1]).swapaxes(0, 1)
        return np.asarray(resized.round(), np.uint8)
    if interpolation == "nearest":
        rows = _nearest(y1, y2, size_hw[0], tie_break[0])
        return np.asarray(rgb[rows][:, _nearest(x1, x2, size_hw[1], tie_break[1])])
    resample = Image.Resampling[interpolation.upper()]
    return np.asarray(Image.fromarray(rgb).resize(size_hw[::-1], resample, (x1, y1, x2, y2)))


def _linear(pixels: Array, start: float, stop: float, count: int) -> Array:
    """OpenCV's INTER_LINEAR along the first axis: each row mixes its two nearest."""
    places = (start + (np.arange(count) + 0.5) * (stop - start) / count - 0.5).clip(0)
    first = np.minimum(places.astype(int), len(pixels) - 1)
    second, share = np.minimum(first + 1, len(pixels) - 1), (places - first)[:, None, None]
    mixed: Array = pixels[first] * (1 - share) + pixels[second] * share
    return mixed


def _nearest(start: float, stop: float, count: int, tie_break: int) -> Array:
    places = start + (np.arange(count) + 0.5) * (stop - start) / count
    return np.asarray((places + tie_break / 1000).clip(0, np.ceil(stop) - 1), int)


def paste(rgb: Array, size_hw: Size, top: int, left: int, fill: int) -> Array:
    canvas = np.full((*size_hw, 3), fill, np.uint8)
    canvas[top : top + rgb.shape[0], left : left + rgb.shape[1]] = rgb
    return canvas


def network_input(tensor: Array, settings: Normalisation) -> Array:
    """Normalises RGB bytes to [3, height, width]. What DALI has normalised stays as it is."""
    if tensor.dtype != np.uint8:
        return tensor
    pixels = tensor[..., ::-1] if settings.bgr else tensor
    # A product, as in the served graph: dynamic quantisation magnifies a change in the last bit.
    scale = (1 / np.array(settings.std, float)).astype(np.float32)
    normalised: Array = (pixels - np.array(settings.mean, np.float32)) * scale
    return normalised.transpose(2, 0, 1)


def as_rgb(tensor: Array, settings: Normalisation) -> Array:
    """The picture that a tensor stands for, if it was normalised as configured."""
    if tensor.dtype == np.uint8:
        return tensor
    pixels: Array = tensor.transpose(1, 2, 0) * settings.std + settings.mean
    return pixels[..., ::-1] if settings.bgr else pixels
