"""A generated cascade with parts, alignment and text."""

import json

import numpy as np

from support import networks

# Of the scripted plate in its detector's input of 64 pixels, clockwise from the top left.
PLATE_CORNERS = [(10, 22), (52, 16), (55, 42), (12, 38)]
PIXELS_HW = (16, 48)
_FED = 'mean = 0\nstd = 1\ncolor_order = "rgb"\ninterpolation = "linear"'

CONFIG = f"""
[detector]
model = "paint.onnx"
labels = {json.dumps(networks.PAINT_LABELS)}
classes = ["red", "green"]

[parts.badge]
model = "paint.onnx"
labels = ["red", "green", "blue badge", "tile"]
classes = ["blue badge", "tile"]
of = "red"
max_objects = 2
min_size = 20

[parts.plate]
model = "plate.onnx"
family = "yolov5_face"
points = 4
labels = ["plate"]
of = "green"

[classifiers.colour]
model = "colour.onnx"
labels = ["R", "G", "B"]
part = "badge"
classes = "blue badge"
{_FED}

[classifiers.pixels]
model = "pixels.onnx"
part = "plate"
align = "corners"
output = "features"
{_FED}

[classifiers.code]
model = "stripes.onnx"
output = "text"
labels = ["R", "G", "B"]
{_FED}
"""


def write_config(folder):
    networks.paint_detector(folder / "paint.onnx", "yolov8", (320, 320))
    networks.colour_classifier(folder / "colour.onnx")
    networks.save(folder / "pixels.onnx", [1, 3, *PIXELS_HW], "output = Flatten(images)")
    _plate_detector(folder / "plate.onnx")
    stripe_reader(folder / "stripes.onnx")
    (folder / "closeup.toml").write_text(CONFIG)
    return folder / "closeup.toml"


def _plate_detector(path):
    rows = np.zeros((3 * len(networks.cells(64, 64)), 14))
    rows[:, :4], rows[:, 5:13] = 32, 32
    rows[0] = [32, 29, 44, 26, 0.9, *np.ravel(PLATE_CORNERS), 1]
    body = """
        mean = ReduceMean <axes = [1, 2, 3]> (images)
        flat = Reshape(mean, shape)
        nothing = Sub(flat, flat)
        output = Add(nothing, rows)
    """
    return networks.save(path, [1, 3, 64, 64], body, shape=[1, 1, 1], rows=rows)


def stripe_reader(path):
    """Reads eight upright stripes: red, green and blue as letters, white as a space, and black as
    CTC's blank."""
    body = """
        stripes = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (images)
        scores = Conv(stripes, kernels, bias)
        steps = Reshape(scores, shape)
        output = Transpose <perm = [0, 2, 1]> (steps)
    """
    colours = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)], float)
    # The squared distance to each colour, but for a term that all share.
    kernels, bias = 10 * colours[..., None, None], -5 * colours.sum(axis=1)
    return networks.save(path, [1, 3, 8, 64], body, kernels=kernels, bias=bias, shape=[1, 5, 8])
