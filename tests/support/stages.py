"""A built repository's DALI pipelines and graphs, run without a server."""

import numpy as np

from closeup_server.engines.dali import DaliPipeline
from closeup_server.engines.onnx_runtime import OnnxRuntimeSession


def detect(repository, file):
    """The detector's input, and its outputs with the PLACEMENT."""
    encoded = np.frombuffer(file, np.uint8)
    _, tensor, placement = _dali(repository, "preprocess", ENCODED=[encoded])
    return tensor, {**_onnx(repository, "detector", tensor), "PLACEMENT": placement}


def classify(repository, name, crop):
    """The classifier's input, and its outputs."""
    (tensor,) = _dali(repository, f"crop_{name}", CROP=[crop])
    return tensor, _onnx(repository, f"classifier_{name}", tensor)


def _dali(repository, role, **inputs):
    pipeline = DaliPipeline(repository / f"closeup_{role}/1/dali.py", 1, 1)
    return [samples[0].copy() for samples in pipeline.run(inputs)]


def _onnx(repository, role, tensor):
    session = OnnxRuntimeSession(repository / f"closeup_{role}/1/model.onnx", 1)
    results = session.run(list(session.outputs), {"TENSOR": tensor[np.newaxis]})
    return dict(zip(session.outputs, results, strict=True))
