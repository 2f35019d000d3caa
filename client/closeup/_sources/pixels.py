"""Turns decoded frames into the pixels that a player would show."""

import threading
from collections import defaultdict
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from closeup._sources import hdr
from closeup._types import Array

_UNTAGGED = 2


class Converter:
    """Gives BGR with square pixels, in standard range, turned and mirrored as the video asks."""

    def __init__(
        self, first: av.VideoFrame, pixel_shape: Fraction | None, size_wh: tuple[int, int] | None
    ) -> None:
        """Lines and tracks count in pixels, so every frame gets `size_wh`, or else the first's."""
        self.size_wh = size_wh or (max(round(first.width * (pixel_shape or 1)), 1), first.height)
        data = first.side_data.get("DISPLAYMATRIX")
        self._matrix = data and np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
        self._turns = self._matrix is not None and abs(self._matrix[0, 1]) > abs(self._matrix[0, 0])
        self.upright_wh = self.size_wh[::-1] if self._turns else self.size_wh
        # One for each size, since each takes long to set up. Several threads use them.
        self._reformatters = defaultdict[tuple[int, int], VideoReformatter](VideoReformatter)
        self._lock = threading.Lock()

    def __call__(self, frame: av.VideoFrame, upright_wh: tuple[int, int]) -> Array:
        # As players guess. FFmpeg itself takes every untagged video for BT.601.
        is_hd = frame.colorspace == _UNTAGGED and (frame.width >= 1280 or frame.height > 576)
        is_hdr = hdr.is_hdr(frame.color_trc)
        width, height = upright_wh[::-1] if self._turns else upright_wh
        with self._lock:
            converted = self._reformatters[upright_wh].reformat(
                frame,
                width,
                height,
                "bgr48le" if is_hdr else "bgr24",
                src_colorspace=Colorspace.ITU709 if is_hd else None,
                interpolation="BILINEAR" if upright_wh == self.upright_wh else "AREA",
                threads=1,
            )
        pixels: Array = converted.to_ndarray()
        if is_hdr:
            pixels = hdr.tone_mapped(pixels, frame.color_trc)
        if self._matrix is None:
            return pixels
        (a, b), (c, d) = self._matrix
        if self._turns:
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])
