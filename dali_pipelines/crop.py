"""A frame and its N windows in; N inputs of one network out.

The builder copies this file into a model as dali.py, with a settings.json beside it.
"""

import json
from pathlib import Path

import numpy as np
from nvidia import dali
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.plugin.triton import autoserialize

SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())
SIZE, DEVICE = SETTINGS["size"], SETTINGS["device"]
# OpenCV's two, which look at the nearest pixels alone.
SAMPLING = {"linear": types.INTERP_LINEAR, "nearest": types.INTERP_NN}.get(
    SETTINGS["interpolation"]
)
# Pillow's, which widen as a crop shrinks.
FILTERS = {
    "bilinear": types.INTERP_LINEAR,
    "bicubic": types.INTERP_CUBIC,
    "lanczos": types.INTERP_LANCZOS3,
}
# Before DALI 2.4, the CPU's fast warp takes no frame with a longer side than this.
LONGEST_SIDE = 32_766
IS_LIMITED = DEVICE == "cpu" and tuple(map(int, dali.__version__.split(".")[:2])) < (2, 4)


def sampled(frame: DataNode, windows: DataNode) -> DataNode:
    """To DALI, a crop for each matrix is a video with a frame for each."""
    if DEVICE == "gpu":
        if SETTINGS["perspective"]:
            return perspective(frame, windows.gpu())
        return affine(frame, windows[:, :2].gpu())
    if not IS_LIMITED:
        return perspective(frame, windows)
    # DALI turns this into a choice for each sample.
    if fn.reductions.max(frame.shape()) > LONGEST_SIDE:
        crops = affine(frame, windows[:, :2])
    else:
        crops = perspective(frame, windows)
    return crops


def perspective(frame: DataNode, windows: DataNode) -> DataNode:
    """On a CPU, a fifth of the time of an affine warp."""
    return fn.experimental.warp_perspective(
        frame, fn.per_frame(windows), size=SIZE, interp_type=SAMPLING, border_mode="replicate"
    )


def affine(frame: DataNode, matrices: DataNode) -> DataNode:
    return fn.warp_affine(frame, fn.per_frame(matrices), size=SIZE, interp_type=SAMPLING)


def blanked(crops: DataNode, blanks: DataNode) -> DataNode:
    """Not with multi_paste, which takes no more crops in all than the model's max_batch_size."""
    starts, extents = (fn.reshape(blanks[:, n], shape=[-1]) for n in (0, 1))
    return fn.erase(
        crops, anchor=starts, shape=extents, axis_names="FHW", fill_value=SETTINGS["fill"]
    )


def without_background(crops: DataNode, masks: DataNode) -> DataNode:
    """In bytes throughout. The masks hold 0 and 1."""
    one, fill = (types.ScalarConstant(each, types.UINT8) for each in (1, SETTINGS["fill"]))
    return crops * masks + (masks ^ one) * fill


def filtered(frame: DataNode, window: DataNode, blanks: DataNode | None) -> DataNode:
    """No operator both antialiases and cuts many crops, so such a request has one window."""
    first, last = np.zeros(2, np.float32), np.array(SIZE, np.float32)
    if blanks is not None:
        first = fn.stack(blanks[0, 1, 1], blanks[1, 1, 2])
        last = fn.stack(blanks[2, 0, 1], blanks[3, 0, 2])
    origin, scale = window[1::-1, 2], fn.stack(window[1, 1], window[0, 0])
    crop = fn.resize(
        frame,
        size=last - first,
        roi_start=origin + scale * first,
        roi_end=origin + scale * last,
        interp_type=FILTERS[SETTINGS["interpolation"]],
        antialias=True,
    )
    if blanks is not None:
        start, fill = fn.cast(-first, dtype=types.INT32), SETTINGS["fill"]
        crop = fn.slice(
            crop, start=start, shape=SIZE, axes=[0, 1], out_of_bounds_policy="pad", fill_values=fill
        )
    return fn.expand_dims(crop, axes=0, new_axis_names="F")


# Triton replaces the first three arguments with the values in config.pbtxt.
@autoserialize
@pipeline_def(batch_size=1, num_threads=1, device_id=None, enable_conditionals=IS_LIMITED)
def crop() -> DataNode:
    frame = fn.external_source(
        name="FRAME",
        dtype=types.UINT8,
        ndim=3,
        layout="HWC",
        device=DEVICE,
        no_copy=DEVICE == "cpu",
    )
    windows = fn.external_source(name="WINDOWS", dtype=types.FLOAT, ndim=3)
    blanks = None
    if SETTINGS["pads"]:
        blanks = fn.external_source(name="BLANKS", dtype=types.FLOAT, ndim=3)

    if SAMPLING is None:
        tensor = filtered(frame, windows[0], blanks)
    else:
        tensor = sampled(frame, windows)
        if blanks is not None:
            tensor = blanked(tensor, blanks)
    if SETTINGS.get("fills_background"):
        masks = fn.external_source(
            name="MASKS", dtype=types.UINT8, ndim=4, layout="FHWC", device=DEVICE
        )
        tensor = without_background(tensor, masks)

    # Without this setting the ONNX graph normalises, and a quarter of the bytes travel to it.
    if normalisation := SETTINGS["normalisation"]:
        if normalisation["bgr"]:
            tensor = fn.color_space_conversion(tensor, image_type=types.RGB, output_type=types.BGR)
        tensor = fn.crop_mirror_normalize(
            tensor,
            mean=normalisation["mean"],
            std=normalisation["std"],
            dtype=types.FLOAT16 if SETTINGS.get("fp16") else types.FLOAT,
            output_layout="FCHW",
        )
    return tensor
