"""RGB crops of any size in; one classifier's input out.

The builder copies this file into a model as dali.py, with a settings.json beside it.
"""

import json
from pathlib import Path

from nvidia.dali import fn, math, pipeline_def, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.plugin.triton import autoserialize

SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())
HEIGHT, WIDTH = SETTINGS["size"]
# "linear" is OpenCV's resize. The others are Pillow's, whose filters widen as a crop shrinks.
FILTER = {
    "interp_type": {
        "linear": types.INTERP_LINEAR,
        "nearest": types.INTERP_NN,
        "bilinear": types.INTERP_LINEAR,
        "bicubic": types.INTERP_CUBIC,
        "lanczos": types.INTERP_LANCZOS3,
    }[SETTINGS["interpolation"]],
    "antialias": SETTINGS["interpolation"] not in ("linear", "nearest"),
}


def centre(pixels: DataNode, shape: DataNode) -> DataNode:
    """Resizes only the part that stays: a thin crop, scaled whole, could take gigabytes."""
    sides = fn.cast(shape[:2], dtype=types.FLOAT)
    kept = math.min(sides, fn.stack(sides[1] * (HEIGHT / WIDTH), sides[0] * (WIDTH / HEIGHT)))
    start, end = (sides - kept) / 2, (sides + kept) / 2
    return fn.resize(pixels, size=[HEIGHT, WIDTH], roi_start=start, roi_end=end, **FILTER)


def pad(pixels: DataNode, shape: DataNode) -> DataNode:
    """The whole crop, undistorted, in the middle of a plain canvas."""
    height, width = shape[0], shape[1]
    canvas = types.Constant([HEIGHT, WIDTH], dtype=types.INT64, device="cpu")
    size = math.clamp(fn.stack(height * WIDTH // width, width * HEIGHT // height), 1, canvas)
    corner = (canvas - size) // 2
    return fn.multi_paste(
        types.Constant(
            SETTINGS["fill"], types.UINT8, [HEIGHT, WIDTH, 3], "HWC", SETTINGS["device"]
        ),
        fn.resize(pixels, size=fn.cast(size, dtype=types.FLOAT), **FILTER),
        out_anchors=fn.cast(fn.stack(corner * 0, corner), dtype=types.INT32),
        shapes=fn.cast(fn.stack(canvas, size), dtype=types.INT32),
        output_size=[HEIGHT, WIDTH],
    )


# Triton replaces these three arguments with the values in config.pbtxt.
@autoserialize
@pipeline_def(batch_size=1, num_threads=1, device_id=None)
def crop() -> DataNode:
    pixels = fn.external_source(name="CROP", dtype=types.UINT8, ndim=3, layout="HWC")
    # Asked on the CPU: Triton's DALI executor can't ask a GPU image for its shape.
    shape = pixels.shape(dtype=types.INT64)
    if SETTINGS["device"] == "gpu":
        pixels = pixels.gpu()

    if SETTINGS["fit"] == "stretch":
        tensor = fn.resize(pixels, size=[HEIGHT, WIDTH], **FILTER)
    else:
        tensor = (pad if SETTINGS["fit"] == "pad" else centre)(pixels, shape)

    # Without this setting the ONNX graph normalises, and a quarter of the bytes travel to it.
    if normalisation := SETTINGS["normalisation"]:
        if normalisation["bgr"]:
            tensor = fn.color_space_conversion(tensor, image_type=types.RGB, output_type=types.BGR)
        tensor = fn.crop_mirror_normalize(
            tensor, mean=normalisation["mean"], std=normalisation["std"], output_layout="CHW"
        )
    return tensor
