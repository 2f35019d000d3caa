"""YOLOX and a classifier in a plain OpenCV loop. It shares no code with Closeup."""

import cv2
import numpy as np
import onnxruntime


class PlainYolox:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        (self.input,) = self.session.get_inputs()
        self.side = self.input.shape[-1]

    def detect(self, photo, min_score, iou):
        """[(x1, y1, x2, y2), score, class] for each object, best first."""
        bgr = cv2.imread(str(photo))
        height, width = bgr.shape[:2]
        ratio = self.side / max(height, width)
        small = cv2.resize(bgr, (int(width * ratio), int(height * ratio)))
        canvas = np.full((self.side, self.side, 3), 114, np.float32)
        canvas[: small.shape[0], : small.shape[1]] = small
        (rows,) = self.session.run(None, {self.input.name: canvas.transpose(2, 0, 1)[None]})[0]

        cells = [
            (x, y, stride)
            for stride in (8, 16, 32)
            for y in range(self.side // stride)
            for x in range(self.side // stride)
        ]
        found = []
        for row, (x, y, stride) in zip(rows, cells, strict=True):
            score = row[4] * row[5:].max()
            if score >= min_score:
                centre = (row[:2] + np.array([x, y])) * stride / ratio
                half = np.exp(row[2:4]) * stride / ratio / 2
                found.append(([*(centre - half), *(centre + half)], score, row[5:].argmax()))
        return [
            (np.clip(box, 0, [width, height] * 2).tolist(), float(score), int(class_id))
            for box, score, class_id in suppress(found, iou)
        ]


def suppress(found, iou):
    """Greedy NMS within each class, on (box, score, class) tuples."""
    kept = []
    for each in sorted(found, key=lambda each: -each[1]):
        if all(other[2] != each[2] or overlap(other[0], each[0]) <= iou for other in kept):
            kept.append(each)
    return kept


def overlap(a, b):
    width = max(min(a[2], b[2]) - max(a[0], b[0]), 0)
    height = max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height / (areas - width * height)
