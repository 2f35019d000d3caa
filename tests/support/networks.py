"""Small ONNX files whose answers are known by construction.

Like real exports, they have an old opset and a batch of 1 baked into a Reshape.
"""

import re

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

PAINT_LABELS = ["red", "green", "blue", "tile"]
TILE = 32


def save(path, input_shape, body, outputs=("output",), opset=11, **constants):
    """`body` is ONNX text that computes the outputs from `images`."""
    shape = ", ".join(map(str, input_shape))
    declared = ", ".join(x if " " in x else f"float[] {x}" for x in outputs)
    model = parser.parse_model(
        f'<ir_version: 7, opset_import: ["": {opset}]> test (float[{shape}] images) '
        f"=> ({declared}) {{ {body} }}"
    )
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def with_metadata(path, **entries):
    """As Ultralytics writes it: each value as Python prints it."""
    model = onnx.load(path)
    helper.set_model_props(model, {key: str(x) for key, x in {"stride": 32, **entries}.items()})
    onnx.save(model, path)
    return path


def cells(height, width):
    """x, y and stride of each YOLO grid cell."""
    grid = [(x, y, s) for s in (8, 16, 32) for y in range(height // s) for x in range(width // s)]
    return np.array(grid, float)


_FIND_PAINT = """
    r, g, b = Split <axis = 1> (rgb)
    not_r = Max(g, b)  not_g = Max(r, b)  not_b = Max(r, g)
    others = Concat <axis = 1> (not_r, not_g, not_b)
    excess = Sub(rgb, others)
    paint = Relu(excess)
    across = ReduceMax <axes = [2], keepdims = 0> (paint)
    down = ReduceMax <axes = [3], keepdims = 0> (paint)
    x_moments = MatMul(across, x_weights)
    y_moments = MatMul(down, y_weights)
    x_sum, w = Split <axis = 2> (x_moments)
    y_sum, h = Split <axis = 2> (y_moments)
    sums = Concat <axis = 2> (x_sum, y_sum)
    raw_sizes = Concat <axis = 2> (w, h)
    sizes = Add(raw_sizes, tiny)
    centres = Div(sums, sizes)
    strength = ReduceMax <axes = [2]> (across)
    confidence = Mul(strength, confidences)
    patch_classes = Mul(confidence, patch_one_hot)
    patches = Concat <axis = 2> (centres, sizes, patch_classes)

    magenta = Min(r, b)
    tile_excess = Sub(magenta, g)
    tile_paint = Relu(tile_excess)
    pooled = AveragePool <kernel_shape = [32, 32], strides = [32, 32]> (tile_paint)
    tile_scores = Reshape(pooled, column)
    tile_classes = Mul(tile_scores, tile_one_hot)
    tiles = Add(tile_classes, tile_boxes)

    found = Concat <axis = 1> (patches, tiles)
    placed = Pad(found, padding)
    rows = Add(placed, unused_sizes)
"""

_SPLIT = """
    xy = Slice(rows, at_0, at_2, at_2)
    wh = Slice(rows, at_2, at_4, at_2)
    scores = Slice(rows, at_4, end, at_2)
    best = ReduceMax <axes = [2]> (scores)
    objectness = Sqrt(best)
    class_scores = Sqrt(scores)
"""
_AS_CORNERS = """
    half = Mul(wh, one_half)
    low = Sub(xy, half)
    high = Add(xy, half)
    class_index = ArgMax <axis = 2> (scores)
    class_id = Cast <to = 1> (class_index)
    corners = Concat <axis = 2> (low, high, best, class_id)
"""
_WITH_OBJECTNESS = "output = Concat <axis = 2> (xy, wh, objectness, class_scores)"
LAYOUTS = {
    "yolov8": "output = Transpose <perm = [0, 2, 1]> (rows)",
    "yolov5": _WITH_OBJECTNESS,
    "yolox_decoded": _WITH_OBJECTNESS,
    "yolox": """
        xy_in_cells = Div(xy, strides)
        offsets = Sub(xy_in_cells, grid)
        wh_in_cells = Div(wh, strides)
        log_sizes = Log(wh_in_cells)
        output = Concat <axis = 2> (offsets, log_sizes, objectness, class_scores)
    """,
    "yolo26": f"""{_AS_CORNERS}
        top, order = TopK <axis = 1> (best, slots)
        indices = Expand(order, six)
        output = GatherElements <axis = 1> (corners, indices)
    """,
    # As Ultralytics traces it: whatever the batch, only the first image gets its boxes.
    "with_nms": f"""{_AS_CORNERS}
        first = Slice(corners, at_0, at_1, at_0)
        first_boxes = Slice(first, at_0, at_4, at_2)
        first_best = Slice(best, at_0, at_1, at_0)
        first_scores = Transpose <perm = [0, 2, 1]> (first_best)
        kept = NonMaxSuppression(first_boxes, first_scores, slots, one_half, one_half)
        kept_boxes = Gather <axis = 1> (kept, two)
        chosen = Gather <axis = 1> (first, kept_boxes)
        filled = Concat <axis = 1> (chosen, blank)
        every_slot = Slice(corners, at_0, slots, at_1)
        zeros = Sub(every_slot, every_slot)
        own = Slice(filled, at_0, slots, at_1)
        rest = Slice(zeros, at_1, slots, at_0)
        output = Concat <axis = 0> (own, rest)
    """,
}


def paint_detector(path, layout, size_hw=(640, 640), classes=4):
    """Finds what support.photos paints, in one of LAYOUTS and with its pixel format.

    A red, green or blue patch gets its exact box, and the score 0.9, 0.8 or 0.7. A magenta tile
    of the 32-pixel grid gets that cell, and the score 1 - green / 255.
    """
    grid = cells(*size_hw)
    tile_cells = grid[grid[:, 2] == TILE]
    tile_boxes = np.zeros((len(tile_cells), 4 + classes))
    tile_boxes[:, :2], tile_boxes[:, 2:4] = (tile_cells[:, :2] + 0.5) * TILE, TILE
    unused = np.zeros((len(grid) * (3 if layout == "yolov5" else 1), 4 + classes))
    count = len(unused) - len(tile_cells) - 3
    unused[:count, 2:4] = 1
    if layout == "yolox_decoded":
        unused[:count, :2] = grid[:count, :2] * grid[:count, 2:]
    y_weights, x_weights = (np.stack([np.arange(x) + 0.5, np.ones(x)], axis=1) for x in size_hw)
    constants = {
        **{f"at_{n}": [n] for n in (0, 1, 2, 4)},
        **{"x_weights": x_weights, "y_weights": y_weights, "tiny": 1e-6, "one_half": 0.5},
        **{"white": 255.0, "reverse": [2, 1, 0], "end": [4 + classes]},
        **{"grid": grid[:, :2], "strides": grid[:, 2:]},
        **{"slots": [300], "six": [1, 1, 6], "two": 2, "blank": np.zeros((1, 300, 6))},
        "confidences": [[0.9], [0.8], [0.7]],
        "patch_one_hot": np.eye(3, classes),
        "tile_one_hot": np.eye(1, 4 + classes, 4 + 3)[0],
        "tile_boxes": tile_boxes,
        "column": [1, len(tile_cells), 1],
        "padding": [0, count, 0, 0, 0, 0],
        "unused_sizes": unused,
    }
    first = "rgb = Identity(images)"
    if layout.startswith("yolox"):
        first = "scaled = Div(images, white)  rgb = Gather <axis = 1> (scaled, reverse)"
    body = first + _FIND_PAINT + _SPLIT + LAYOUTS[layout]
    used = {name: value for name, value in constants.items() if re.search(rf"\b{name}\b", body)}
    return save(path, [1, 3, *size_hw], body, **used)


def scripted_detector(path, objects, side=64, classes=4):
    """Gives every photo the same (x1, y1, x2, y2, score, class) rows, in YOLOv8's layout."""
    columns = np.zeros((4 + classes, len(cells(side, side))))
    for index, (x1, y1, x2, y2, score, class_id) in enumerate(objects):
        columns[:4, index] = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        columns[4 + class_id, index] = score
    body = """
        mean = ReduceMean <axes = [1, 2, 3]> (images)
        flat = Reshape(mean, shape)
        nothing = Sub(flat, flat)
        output = Add(nothing, columns)
    """
    return save(path, [1, 3, side, side], body, shape=[1, 1, 1], columns=columns)


def level_classifier(path, channel, size=(48, 32)):
    """Its class is the crop's mean of one RGB channel, 0 to 255, given mean 0.5 and std 0.25."""
    body = """
        plane = Gather <axis = 1> (images, channel)
        pooled = GlobalAveragePool(plane)
        mean = Reshape(pooled, shape)
        miss = Sub(mean, levels)
        squared = Mul(miss, miss)
        output = Mul(squared, sharpness)
    """
    levels = (np.arange(256) / 255 - 0.5) / 0.25
    constants = {"channel": [channel], "shape": [1, 1], "levels": levels, "sharpness": -4000.0}
    return save(path, [1, 3, *size], body, **constants)


def convolution_classifier(path, outlier=1.0):
    """Its class follows the crop's colour. One channel, which no class reads, is scaled."""
    body = """
        features = Conv(images, kernels)
        pooled = GlobalAveragePool(features)
        flat = Flatten(pooled)
        output = MatMul(flat, head)
    """
    random = np.random.default_rng(0)
    kernels, head = random.normal(size=(8, 3, 3, 3)), np.zeros((8, 256))
    kernels[0] *= outlier
    head[1:, 1:4] = random.normal(size=(7, 3)) / 10
    return save(path, [1, 3, 16, 16], body, kernels=kernels, head=head)


def convolution_yolox(path, side=128):
    """Takes any size, as the real one does. It finds a box in each reddish cell."""
    body = "".join(
        f"""
        cells_{n} = AveragePool <kernel_shape = [{n}, {n}], strides = [{n}, {n}]> (images)
        fields_{n} = Conv(cells_{n}, kernels, bias)
        rows_{n} = Reshape(fields_{n}, shape)
        """
        for n in (8, 16, 32)
    )
    body += """
        rows = Concat <axis = 2> (rows_8, rows_16, rows_32)
        output = Transpose <perm = [0, 2, 1]> (rows)
    """
    kernels = np.zeros((9, 3, 1, 1))
    kernels[4, 1:, 0, 0] = -1 / 255, 1 / 255
    bias = [0.5, 0.5, 0, 0, 0, 1, 0, 0, 0]
    return save(path, [1, 3, side, side], body, kernels=kernels, bias=bias, shape=[1, 9, -1])


def colour_classifier(path, last="Identity", channels_last=False):
    """Its three logits are the means of its input's channels. `last` is applied to them."""
    axes, shape = ([1, 2], [1, 24, 16, 3]) if channels_last else ([2, 3], [1, 3, 24, 16])
    body = f"""
        means = ReduceMean <axes = {axes}, keepdims = 0> (images)
        logits = Sub(means, offset)
        output = {last}(logits)
    """
    return save(path, shape, body, offset=0.75)


def reid_network(path):
    """As in OSNet: InstanceNormalization, and a feature vector."""
    body = """
        maps = Conv(images, kernels)
        normal = InstanceNormalization(maps, scale, bias)
        active = Relu(normal)
        pooled = GlobalAveragePool(active)
        output = Reshape(pooled, shape)
    """
    random = np.random.default_rng(0)
    kernels, (scale, bias) = random.normal(size=(12, 3, 3, 3)), random.normal(size=(2, 12))
    constants = {"kernels": kernels, "scale": scale, "bias": bias, "shape": [1, -1]}
    return save(path, [1, 3, 32, 16], body, opset=9, **constants)
