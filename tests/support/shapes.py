"""Generated detectors of masks and of rotated boxes, and plain references for both."""

import json

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import ImageDraw
from pycocotools import mask as coco
from scipy import ndimage

from support import heads, networks, photos

CROP_HW = (16, 48)
# x, y, width, height, degrees, score and class, in an input of heads.WIDTH by heads.HEIGHT.
# Two lie side by side and one lies across them, all in nearly one hull. The last two repeat the
# first: with its sides the other way round, and under another label.
SHIPS = np.array(
    [
        [90, 60, 100, 10, 40, 0.9, 0],
        [98, 54, 10, 100, 130, 0.8, 0],
        [90, 60, 100, 10, -40, 0.7, 1],
        [91, 60, 11, 98, -49, 0.6, 0],
        [90, 60, 100, 10, 40, 0.5, 2],
    ]
)
_FED = 'mean = 0\nstd = 1\ncolor_order = "rgb"\ninterpolation = "linear"'

CONFIG = f"""
[detector]
model = "paint.onnx"
labels = {json.dumps(networks.PAINT_LABELS)}
classes = ["red", "green"]

[parts.spot]
model = "paint.onnx"
labels = {json.dumps(networks.PAINT_LABELS)}
classes = "blue"
of = "red"

[parts.ship]
model = "ships.onnx"
of = "green"

[classifiers.alone]
model = "pixels.onnx"
classes = "red"
background = "fill"
fill = 7
margin = 0.1
output = "features"
{_FED}

[classifiers.straight]
model = "pixels.onnx"
part = "ship"
align = "corners"
output = "features"
{_FED}
"""


def write_config(folder):
    paint_segmenter(folder / "paint.onnx")
    ship_detector(folder / "ships.onnx")
    networks.save(folder / "pixels.onnx", [1, 3, *CROP_HW], "output = Flatten(images)")
    (folder / "closeup.toml").write_text(CONFIG)
    return folder / "closeup.toml"


def paint_segmenter(path, size_hw=(320, 320)):
    """The paint detector, with a prototype for each colour. Its class scores are the weights."""
    model = onnx.load(networks.paint_detector(path, "yolov8", size_hw))
    pooling = {"kernel_shape": [2, 2], "strides": [2, 2]}
    model.graph.node.extend(
        [
            helper.make_node("AveragePool", ["paint"], ["shares"], **pooling),
            helper.make_node("Sub", ["shares", "most"], ["prototypes"]),
            helper.make_node("Slice", ["output", "first", "last", "fields"], ["weights"]),
            helper.make_node("Concat", ["output", "weights"], ["table"], axis=1),
        ]
    )
    constants = {"most": np.float32(0.49), "first": [4], "last": [7], "fields": [1]}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(x), n) for n, x in constants.items()
    )
    del model.graph.output[:]
    for name in ("table", "prototypes"):
        model.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    onnx.save(model, path)
    return path


def discs(size_wh, **boxes):
    """Grey, with discs such as red=(x1, y1, x2, y2)."""
    image = photos.canvas(size_wh)
    for colour, (x1, y1, x2, y2) in boxes.items():
        ImageDraw.Draw(image).ellipse((x1, y1, x2 - 1, y2 - 1), photos.COLOURS[colour])
    return image


def ship_outputs(is_finished=False):
    boxes, angles, (scores, class_ids) = SHIPS[:, :4], np.radians(SHIPS[:, 4]), SHIPS[:, 5:].T
    if is_finished:
        return {"output0": np.pad(np.c_[boxes, scores, class_ids, angles][:3], [(0, 47), (0, 0)])}
    rows = np.c_[boxes, np.eye(3)[class_ids.astype(int)] * scores[:, None], angles]
    return {"output0": np.pad(rows[::-1], [(len(heads.Rows().best) - len(rows), 0), (0, 0)]).T}


def ship_detector(path, is_finished=False):
    heads.write(path, ship_outputs(is_finished))
    return networks.with_metadata(path, task="obb", names=dict(enumerate(heads.LABELS)))


def corners_of(x, y, width, height, degrees):
    return cv2.boxPoints(((x, y), (width, height), degrees)).astype(float)


def overlap_of(first, second):
    """The IoU of two convex polygons, by OpenCV."""
    first, second = (np.float32(each) for each in (first, second))
    both, _ = cv2.intersectConvexConvex(first, second)
    return both / (cv2.contourArea(first) + cv2.contourArea(second) - both)


def enlarged(logits, photo_hw, covered, box):
    """Every pixel of the photo's mask, as its logit. The logits cover the box `covered`."""
    y, x = np.indices(photo_hw) + 0.5
    (left, top, right, bottom), (rows, columns) = covered, logits.shape
    at = (y - top) / (bottom - top) * rows - 0.5, (x - left) / (right - left) * columns - 0.5
    values = ndimage.map_coordinates(logits.astype(float), at, order=1, mode="nearest")
    return np.where((box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3]), values, -np.inf)


def assert_is_mask(encoded, logits):
    """pycocotools reads it, and would write the same text. A logit near 0 may go either way."""
    pixels = coco.decode(encoded)
    assert not ((pixels != (logits > 0)) & (np.abs(logits) > 1e-4)).any()
    assert coco.encode(pixels)["counts"].decode() == encoded["counts"]
