"""The speed of the two unedited FP32 networks alone: no decoding, no resizing, no server."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from closeup_server import config
from closeup_server.builder import plan

# isort: split
# Importing closeup_server has turned ONNX Runtime's telemetry off.
import onnxruntime


class _Session:
    """Single-threaded. A thread for each core runs it at once, without the GIL."""

    def __init__(self, model: Path | bytes, largest_batch: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )
        (self._input,) = self._session.get_inputs()
        shape = (largest_batch, *self._input.shape[1:])
        self._images = np.random.default_rng(0).random(shape, np.float32)
        self.run(largest_batch)

    def run(self, batch: int) -> None:
        self._session.run(None, {self._input.name: self._images[:batch]})


class Ceiling:
    # Which of these is faster depends on the CPU, so both are measured.
    CLASSIFIER_BATCHES = (1, 4)

    def __init__(self, cores: int) -> None:
        default = plan.make(config.DEFAULT, Path(), allow_fallback=False)
        (classifier,) = default.classifiers.values()
        resnet = classifier.load(classifier.weights, None).model.SerializeToString()
        self._detector = _Session(default.detector.weights, 1)
        self._classifier = _Session(resnet, max(self.CLASSIFIER_BATCHES))
        self._cores = cores

    def seconds(self, photos: int, crops: int, batch: int) -> float:
        """The time for so many runs of the detector and so many crops through the classifier."""
        batches = [min(batch, crops - start) for start in range(0, crops, batch)]
        start = time.perf_counter()
        with ThreadPoolExecutor(self._cores) as pool:
            # The short runs go last, so that no core idles for long at the end.
            runs = [pool.submit(self._classifier.run, size) for size in batches]
            runs += [pool.submit(self._detector.run, 1) for _ in range(photos)]
            for run in runs:
                run.result()
        return time.perf_counter() - start
