"""A built repository's DALI pipelines and graphs, run without a server."""

import io

import numpy as np
from PIL import Image

from closeup_runtime.cascade import frames, windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.contract.options import Selection
from closeup_runtime.settings import Settings
from closeup_server.engines.dali import DaliPipeline
from closeup_server.engines.onnx_runtime import OnnxRuntimeSession


def settings_of(repository):
    return Settings.read(repository / "closeup/1")


def detect(repository, file):
    """The detector's input, and a row of box, score and class for each object in the photo."""
    fitting, size_hw = settings_of(repository).detector.fitting, Image.open(io.BytesIO(file)).size
    window = windows.onto_all(size_hw[::-1], fitting)
    inputs = frames.for_preprocess(file, windows.placement(window, fitting))
    _, tensor = _dali(repository, "preprocess", inputs)
    rows = _onnx(repository, "detector", tensor)
    found, _ = boxes.read(rows, window, (0, 0, *size_hw), Selection(0.01, {}, None, 300))
    return tensor, np.array([(*x.box_xyxy, x.score, x.class_id) for x in found]).reshape(-1, 6)


def cutoff(repository, tensor):
    return _onnx(repository, "detector", tensor)[-1, 4]


def classify(repository, name, crop):
    """The classifier's input, and its output."""
    fitting = settings_of(repository).classifiers[name].stage.fitting
    whole = windows.onto_all(crop.shape[:2], fitting)
    inputs = {"FRAME": [np.ascontiguousarray(crop)], **frames.describing([whole], fitting)}
    ((tensor,),) = _dali(repository, f"crop_{name}", inputs)
    return tensor, _onnx(repository, f"network_{name}", tensor)


def _dali(repository, role, inputs):
    pipeline = DaliPipeline(repository / f"closeup_{role}/1/dali.py", 1, 1)
    return [samples[0].copy() for samples in pipeline.run(inputs)]


def _onnx(repository, role, tensor):
    session = OnnxRuntimeSession(repository / f"closeup_{role}/1/model.onnx", 1)
    return session.run(["OUTPUT"], {"TENSOR": tensor[np.newaxis]})[0][0]
