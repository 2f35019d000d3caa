"""Encoded photos of any length in; the upright photo and the detector's input out.

The builder copies this file into a model as dali.py, with a settings.json beside it.
"""

import json
from pathlib import Path

from nvidia.dali import fn, math, pipeline_def, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.plugin.triton import autoserialize

SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())
HEIGHT, WIDTH = SETTINGS["size"]


def place(encoded: DataNode) -> tuple[DataNode, DataNode]:
    """Where the photo goes in the detector's input: (top, left) and (height, width)."""
    # Read from the header: Triton's DALI executor can't ask a GPU image for its shape.
    shape = fn.peek_image_shape(encoded)
    height, width = shape[0], shape[1]
    canvas = types.Constant([HEIGHT, WIDTH], dtype=types.INT64, device="cpu")

    # In integers, so that sizes round exactly as in training: one pixel off costs a point of mAP.
    if SETTINGS["fit"] == "top_left":
        scaled = fn.stack(height * WIDTH // width, width * HEIGHT // height)
    elif SETTINGS["fit"] == "centred":
        scaled = fn.stack(
            (height * WIDTH + width // 2) // width, (width * HEIGHT + height // 2) // height
        )
    else:
        scaled = canvas
    size = math.clamp(scaled, 1, canvas)
    slack = canvas - size
    return (slack // 2 if SETTINGS["fit"] == "centred" else slack * 0), size


# Triton replaces these three arguments with the values in config.pbtxt.
@autoserialize
@pipeline_def(batch_size=1, num_threads=1, device_id=None)
def preprocess() -> tuple[DataNode, DataNode, DataNode]:
    encoded = fn.external_source(name="ENCODED", dtype=types.UINT8, ndim=1)
    image = fn.decoders.image(
        encoded,
        device="mixed" if SETTINGS["device"] == "gpu" else "cpu",
        output_type=types.RGB,
        # Upsamples chroma as Pillow and OpenCV do, whose pixels the networks were trained on.
        jpeg_fancy_upsampling=True,
    )

    corner, size = place(encoded)
    resized = fn.resize(
        image,
        size=fn.cast(size, dtype=types.FLOAT),
        interp_type=types.INTERP_LINEAR,
        antialias=SETTINGS["antialias"],
    )
    if SETTINGS["bgr"]:
        resized = fn.color_space_conversion(resized, image_type=types.RGB, output_type=types.BGR)
    letterboxed = fn.slice(
        resized,
        start=fn.cast(-corner, dtype=types.INT32),
        shape=[HEIGHT, WIDTH],
        axis_names="HW",
        out_of_bounds_policy="pad",
        fill_values=SETTINGS["fill"],
    )
    tensor = fn.crop_mirror_normalize(
        letterboxed,
        mean=SETTINGS["mean"],
        std=SETTINGS["std"],
        dtype=types.FLOAT,
        output_layout="CHW",
    )
    return image, tensor, fn.cast(fn.cat(corner, size), dtype=types.INT32)
