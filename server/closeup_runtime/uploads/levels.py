"""From 16 bits, 32 bits or floats to the 8 bits that networks are trained on."""

import math

import numpy as np

from closeup_runtime.tensors import Array

Range = tuple[float, float]

_MOST_SAMPLED = 2_000_000
# A sensor's few dead pixels must not set the range.
_ONE_OUTLIER_IN = 10_000
# Resampling takes a picture a little past its ends.
_OVERSHOOT = 0.25
# 14 bits of 16.
_NARROW = 0.25


def own_range(values: Array) -> Range | None:
    """None if the usual range suits them: 0 to 65,535, or for floats 0 to 1."""
    step = math.ceil(math.sqrt(values.size / _MOST_SAMPLED)) or 1
    sample = values[::step, ::step]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return None
    outliers = sample.size // _ONE_OUTLIER_IN
    sample.partition(ends := [outliers, -1 - outliers])
    low, high = map(float, sample[ends])
    if low == high:
        low, high = float(sample.min()), float(sample.max())
    white = 1 if values.dtype.kind == "f" else 0xFFFF
    overshoot = _OVERSHOOT if values.dtype.kind == "f" else 0
    fits = -overshoot <= low and high <= white + overshoot
    return None if low == high or (fits and high - low > _NARROW * white) else (low, high)


def as_bytes(values: Array, own: Range | None) -> Array:
    """NaN is black."""
    if own is None and values.dtype.kind != "f":
        return np.asarray(values.clip(0, 0xFFFF) >> 8, np.uint8)
    low, high = own or (0, 1)
    result = np.empty(values.shape, np.uint8)
    # In bands, since a whole photo in doubles would take eight times its bytes.
    for top in range(0, len(values), 256):
        band = (values[top : top + 256].astype(float) - low) * (255 / (high - low))
        result[top : top + 256] = np.nan_to_num(band).clip(0, 255) + 0.5
    return result
