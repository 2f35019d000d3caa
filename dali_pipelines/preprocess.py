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


def canvas() -> DataNode:
    return types.Constant([HEIGHT, WIDTH], dtype=types.INT64, device="cpu")


def rounded(numerator: DataNode, denominator: DataNode) -> DataNode:
    """As Python's round(), which Ultralytics uses: a half goes to the even neighbour."""
    below = numerator // denominator
    is_odd = below - below // 2 * 2
    return (2 * numerator + denominator - 1 + is_odd) // (2 * denominator)


def place(encoded: DataNode) -> tuple[DataNode, DataNode]:
    """Where the photo goes in the detector's input: (top, left) and (height, width)."""
    # Read from the header: Triton's DALI executor can't ask a GPU image for its shape.
    shape = fn.peek_image_shape(encoded)
    height, width = shape[0], shape[1]

    # In integers, so that sizes round exactly as in training: one pixel off costs a point of mAP.
    if SETTINGS["fit"] == "top_left":
        scaled = fn.stack(height * WIDTH // width, width * HEIGHT // height)
    elif SETTINGS["fit"] == "centred":
        scaled = fn.stack(rounded(height * WIDTH, width), rounded(width * HEIGHT, height))
    else:
        scaled = canvas()
    size = math.clamp(scaled, 1, canvas())
    slack = canvas() - size
    return (slack // 2 if SETTINGS["fit"] == "centred" else slack * 0), size


def padded(size: DataNode) -> DataNode:
    """The detector's input size. Padding takes it as long as the photo, so it may be trimmed."""
    step = SETTINGS["size_step"]
    if not step:
        return canvas()
    # Half a step of it stays: with less, boxes at the photo's edge move.
    return math.min((size + (step // 2 + step - 1)) // step * step, canvas())


def letterbox(photo: DataNode, corner: DataNode, size: DataNode) -> DataNode:
    """Pasting copies whole rows, where DALI's padding operators take each byte by itself."""
    fill = types.Constant(
        SETTINGS["fill"], types.UINT8, [HEIGHT, WIDTH, 3], "HWC", SETTINGS["device"]
    )
    whole = fn.cast(padded(size), dtype=types.INT32)
    return fn.multi_paste(
        fill,
        photo,
        out_anchors=fn.cast(fn.stack(corner * 0, corner), dtype=types.INT32),
        shapes=fn.stack(whole, fn.cast(size, dtype=types.INT32)),
        output_size=whole,
    )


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
    tensor = letterbox(resized, corner, size)

    # Without this setting the ONNX graph normalises, and a quarter of the bytes travel to it.
    if normalisation := SETTINGS["normalisation"]:
        if normalisation["bgr"]:
            tensor = fn.color_space_conversion(tensor, image_type=types.RGB, output_type=types.BGR)
        tensor = fn.crop_mirror_normalize(
            tensor, mean=normalisation["mean"], std=normalisation["std"], output_layout="CHW"
        )
    return image, tensor, fn.cast(fn.cat(corner, size), dtype=types.INT32)
