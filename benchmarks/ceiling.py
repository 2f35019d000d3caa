"""The two unedited FP32 networks alone, on every core: no decoding, no resizing, no server."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.peers import plain

# Which of these is faster depends on the CPU, so both are measured.
_CLASSIFIER_BATCHES = (1, 4)


class Ceiling:
    """Sampled for a moment after every turn, so that it drifts as the contenders do."""

    def __init__(self, files: plain.Files, cores: int) -> None:
        # Single-threaded. A thread for each core runs them at once, without the GIL.
        self._detector = plain.in_onnx_runtime(files.detector, 1)
        self._classifier = plain.in_onnx_runtime(files.classifier, 1)
        self._cores = cores
        self._samples: dict[int, list[list[float]]] = defaultdict(list)
        self.sample(-1)

    def sample(self, round_number: int) -> None:
        photo = self._seconds_each(self._detector, 1, plain.SIDE)
        crops = [self._seconds_each(self._classifier, n, plain.CROP) for n in _CLASSIFIER_BATCHES]
        self._samples[round_number].append([photo, *crops])

    def seconds(self, round_number: int, photos: int, crops: int) -> float:
        """What so many photos and crops would have taken during that round."""
        photo, *crop = np.mean(self._samples[round_number], axis=0)
        return float(photos * photo + crops * min(crop))

    def _seconds_each(self, run: Callable[[plain.Array], object], batch: int, side: int) -> float:
        images = np.random.default_rng(0).random((batch, 3, side, side), np.float32)
        runs = max(_CLASSIFIER_BATCHES) // batch

        def rate(_core: int) -> float:
            start = time.perf_counter()
            for _ in range(runs):
                run(images)
            return runs * batch / (time.perf_counter() - start)

        with ThreadPoolExecutor(self._cores) as pool:
            return 1 / sum(pool.map(rate, range(self._cores)))
