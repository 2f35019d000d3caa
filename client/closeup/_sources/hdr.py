"""Maps HDR video to the standard range that networks are trained on, after ITU-R BT.2408.

Converting through PyAV takes seconds to set up, and its FFmpeg lacks the `zscale` filter.
"""

from functools import cache

import numpy as np
from av.video.reformatter import ColorTrc

from closeup._types import Array

# The brightness of white paper in HDR, and of an HLG display at its peak, in cd/m².
_WHITE, _HLG_PEAK = 203, 1000
# Up to this share of white, light is kept as it is. The rest is squeezed into what remains.
_KNEE, _BRIGHTEST = 0.6, 16
_GAMMA = 2.4
_LEVELS = 2**16
# From BT.2020's primaries to BT.709's, and BT.2020's luminance. Both are for BGR.
_TO_BT709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]], np.float32
)
_LUMINANCE = np.array([0.0593, 0.6780, 0.2627], np.float32)


def is_hdr(transfer: int) -> bool:
    return transfer in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_mapped(bgr48: Array, transfer: int) -> Array:
    """BGR of 8 bits, from BGR of 16 bits in PQ or HLG."""
    light = _light_of_levels(transfer).take(bgr48).reshape(-1, 3)
    if transfer == ColorTrc.ARIB_STD_B67:
        light *= ((light @ _LUMINANCE) ** 0.2 * (_HLG_PEAK / _WHITE))[:, np.newaxis]
    light = light @ _TO_BT709.T
    # The square root spends the table's entries on the shadows.
    levels = np.sqrt(light.clip(0, _BRIGHTEST, out=light), out=light)
    levels *= (_LEVELS - 1) / _BRIGHTEST**0.5
    pixels: Array = _tone_curve().take(levels.astype(np.uint16))
    return pixels.reshape(bgr48.shape)


@cache
def _light_of_levels(transfer: int) -> Array:
    """For PQ, light as a share of white. For HLG, the scene's light as a share of its peak."""
    signal = np.linspace(0, 1, _LEVELS)
    light: Array
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (32 / 2523)
        share = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        light = 10_000 / _WHITE * share ** (8192 / 1305)
    else:
        high = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, high)
    return light.astype(np.float32)


@cache
def _tone_curve() -> Array:
    light = _BRIGHTEST * np.linspace(0, 1, _LEVELS) ** 2
    excess = np.maximum(light - _KNEE, 0)
    shown = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    levels: Array = (255 * shown ** (1 / _GAMMA)).round().astype(np.uint8)
    return levels
