"""RGB crops of any size in; one classifier's input out.

The builder copies this file into a model as dali.py, with a settings.json beside it.
"""

import json
from pathlib import Path

from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.plugin.triton import autoserialize

SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())


# Triton replaces these three arguments with the values in config.pbtxt.
@autoserialize
@pipeline_def(batch_size=1, num_threads=1, device_id=None)
def crop() -> DataNode:
    pixels = fn.external_source(name="CROP", dtype=types.UINT8, ndim=3, layout="HWC")
    if SETTINGS["device"] == "gpu":
        pixels = pixels.gpu()

    # Stretched, because a centre crop would cut the head off a standing person.
    # Without antialiasing, this is OpenCV's linear resize.
    tensor = fn.resize(
        pixels, size=SETTINGS["size"], interp_type=types.INTERP_LINEAR, antialias=False
    )

    # Without this setting the ONNX graph normalises, and a quarter of the bytes travel to it.
    if normalisation := SETTINGS["normalisation"]:
        if normalisation["bgr"]:
            tensor = fn.color_space_conversion(tensor, image_type=types.RGB, output_type=types.BGR)
        tensor = fn.crop_mirror_normalize(
            tensor, mean=normalisation["mean"], std=normalisation["std"], output_layout="CHW"
        )
    return tensor
