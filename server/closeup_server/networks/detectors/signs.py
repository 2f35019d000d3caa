"""What the values in a detector's output give away, even for an image of noise."""

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.networks.detectors.family import Units


def are_scores(values: Array) -> bool:
    """Keypoints and mask weights stand where class scores would, but not within 0-1."""
    return not ((values < -0.02) | (values > 1.02)).any()


def are_whole(values: Array) -> bool:
    return not (values % 1).any()


def are_corners(boxes: Array) -> bool:
    """A width is seldom larger than its box's x, but a right edge always is."""
    used = boxes[boxes.any(axis=1)]
    return not len(used) or (used[:, 2:] >= used[:, :2]).all(axis=1).mean() > 0.9


def units_of(boxes: Array) -> Units:
    """RT-DETR, and whatever went through TensorFlow, give fractions of the image."""
    return "fractions" if 0 < abs(boxes).max() < 2 else "pixels"


def sum_to_one(values: Array) -> bool:
    return np.allclose(values.sum(axis=1), 1, atol=0.02)


def leading_scores(values: Array) -> int:
    """How many of the first columns hold scores."""
    return next((n for n, each in enumerate(values.T) if not are_scores(each)), values.shape[1])
