"""Aligns a crop so that an object's points land at given places, in plain NumPy."""

from collections.abc import Sequence

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Size

Points = Sequence[Sequence[float]]


def to_photo(points: Points, template: Points, size_hw: Size) -> Array:
    """The matrix from fractions of the aligned crop to the photo's pixels."""
    matrix = _to_crop(np.array(points)[:, :2], np.multiply(template, size_hw[::-1]))
    return np.asarray(np.linalg.inv(matrix) * [*size_hw[::-1], 1])


def warped(rgb: Array, matrix: Array, size_hw: Size, nearest: bool) -> Array:
    """Samples a picture of this size. `matrix` takes fractions of it to the photo's pixels."""
    rows, columns = (np.indices(size_hw) + 0.5) / np.reshape(size_hw, (2, 1, 1))
    x, y, depth = np.tensordot(matrix, [columns, rows, np.ones(size_hw)], 1)
    x, y = (x / depth - 0.5).clip(0, rgb.shape[1] - 1), (y / depth - 0.5).clip(0, len(rgb) - 1)
    if nearest:
        x, y = x.round(), y.round()
    crop = np.zeros((*size_hw, 3))
    for column in (np.floor(x), np.floor(x) + 1):
        for row in (np.floor(y), np.floor(y) + 1):
            weight = (1 - abs(x - column)) * (1 - abs(y - row))
            at = row.clip(0, len(rgb) - 1).astype(int), column.clip(0, rgb.shape[1] - 1).astype(int)
            crop += weight[..., None] * rgb[at]
    return np.asarray(crop.round(), np.uint8)


def _to_crop(points: Array, places: Array) -> Array:
    if len(points) in (3, 4):
        return np.asarray(_from_a_basis(places) @ np.linalg.inv(_from_a_basis(points)))
    # x' = ax - by + c and y' = bx + ay + d, by least squares.
    terms = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, c, d = np.linalg.lstsq(terms, places.ravel(), rcond=None)[0]
    return np.array([[a, -b, c], [b, a, d], [0, 0, 1]])


def _from_a_basis(points: Array) -> Array:
    """Takes the unit vectors to the first three points, and their sum to a fourth."""
    columns = np.c_[points, np.ones(len(points))].T
    weights = np.linalg.solve(columns[:, :3], columns[:, 3]) if len(points) == 4 else 1
    return np.asarray(columns[:, :3] * weights)
