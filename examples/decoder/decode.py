"""FastestDet's head: one map, with a box in each cell."""

import numpy as np


def decode(outputs, height, width):
    (cells,) = outputs.values()  # [5 + classes, rows, columns]
    objectness, dx, dy, log_odds_w, log_odds_h = cells[:5]
    classes = cells[5:]

    rows, columns = objectness.shape
    row, column = np.indices((rows, columns))
    x = (column + np.tanh(dx)) * width / columns
    y = (row + np.tanh(dy)) * height / rows
    w = width / (1 + np.exp(-log_odds_w))
    h = height / (1 + np.exp(-log_odds_h))

    boxes = np.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2], axis=-1)
    scores = objectness**0.6 * classes.max(axis=0) ** 0.4
    return boxes.reshape(-1, 4), scores.ravel(), classes.argmax(axis=0).ravel()
