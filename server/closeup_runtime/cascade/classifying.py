"""Sends crops to their classifiers, each as a request of its own, so that none is padded."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from closeup_runtime.contract import document
from closeup_runtime.contract.document import Answers
from closeup_runtime.contract.errors import StageError
from closeup_runtime.contract.parameters import Ranking
from closeup_runtime.gate import Gate
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array, Infer

# Boxes overlap, so the crops of one large photo can be many times its size.
_PIXELS_IN_FLIGHT = 12_000_000

# Where the answer goes, the classifier's name, and the crop.
Job = tuple[Answers, str, Array]


class Classifiers:
    def __init__(self, settings: Settings, crops_in_flight: int, infer: Infer) -> None:
        self._settings = settings
        self._crops_in_flight = crops_in_flight
        self._infer = infer
        self._pool = ThreadPoolExecutor(crops_in_flight)
        self._pixels = Gate(_PIXELS_IN_FLIGHT)

    def run(
        self, jobs: Iterable[Job], rankings: Mapping[str, Ranking], check: Callable[[], None]
    ) -> None:
        """`check` is called before each crop, and may raise to drop the rest."""
        # A request queues only so many crops at a time, so that a crowd doesn't hold up the rest.
        window = threading.Semaphore(self._crops_in_flight)
        failed = threading.Event()
        calls: list[tuple[Answers, str, Future[Array]]] = []

        def on_done(call: Future[Array]) -> None:
            if call.exception():
                failed.set()
            window.release()

        try:
            for answers, name, crop in jobs:
                window.acquire()
                check()
                if failed.is_set():
                    break
                call = self._pool.submit(self._classify, name, crop)
                call.add_done_callback(on_done)
                calls.append((answers, name, call))
        finally:
            # A crop that outlived its request could break the batch of one that is tried alone.
            wait([call for _, _, call in calls])
        for answers, name, call in calls:
            values, labels = call.result(), self._settings.classifiers[name].labels
            if labels is None:
                answers.features[name] = document.features(values)
            else:
                answers.classifications[name] = document.rank(values, labels, rankings[name])

    def _classify(self, name: str, crop: Array) -> Array:
        ensemble = self._settings.classifiers[name].ensemble
        with self._pixels.passed(crop.size // 3):
            inputs = {"CROP": np.ascontiguousarray(crop)[np.newaxis]}
            values: Array = self._infer(ensemble, inputs, "SCORES")[0]
        if not np.isfinite(values).all():
            # Ranked, these would look like "nothing passed min_score".
            raise StageError(f"the classifier {name} returned NaN or infinity")
        return values
