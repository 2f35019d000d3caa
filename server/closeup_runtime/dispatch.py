"""From the detector's output for one photo to its result document."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from closeup_runtime import boxes, document
from closeup_runtime.document import Detection
from closeup_runtime.errors import StageError
from closeup_runtime.parameters import Options
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array, Infer, Tensors, text_tensor


class Dispatcher:
    def __init__(self, settings: Settings, crops_in_flight: int, infer: Infer) -> None:
        self._settings = settings
        self._crops_in_flight = crops_in_flight
        self._infer = infer
        self._pool = ThreadPoolExecutor(crops_in_flight)

    def answer(self, inputs: Tensors) -> Array:
        photo = {name: batch[0] for name, batch in inputs.items()}
        options = Options.from_json(photo["OPTIONS"].item())
        detections, truncated = select(photo, options)
        self._classify_all(photo["IMAGE"], detections, options)
        height, width, _ = photo["IMAGE"].shape
        return text_tensor(document.write(self._settings, height, width, detections, truncated))

    def close(self) -> None:
        self._pool.shutdown()

    def _classify_all(self, image: Array, detections: list[Detection], options: Options) -> None:
        # A photo queues only so many crops at a time, so that a crowd doesn't hold up the rest.
        window = threading.Semaphore(self._crops_in_flight)
        calls = []
        for detection, name, crop in self._crops(image, detections, options):
            window.acquire()
            call = self._pool.submit(self._classify, name, crop)
            call.add_done_callback(lambda _: window.release())
            calls.append((detection, name, call))
        for detection, name, call in calls:
            values, labels = call.result(), self._settings.classifiers[name].labels
            if labels is None:
                detection.features[name] = document.features(values)
            else:
                ranked = document.rank(values, labels, options.classifiers[name])
                detection.classifications[name] = ranked

    def _crops(
        self, image: Array, detections: list[Detection], options: Options
    ) -> Iterator[tuple[Detection, str, Array]]:
        """Each crop that a classifier is to see. Those that are too small are noted instead."""
        for detection, name in itertools.product(detections, options.classifiers):
            route = self._settings.classifiers[name].route
            if route.applies_to(detection.class_id):
                crop = route.crop(image, detection.box_xyxy)
                if crop is None:
                    detection.skipped[name] = "too_small"
                else:
                    yield detection, name, crop

    def _classify(self, name: str, crop: Array) -> Array:
        inputs = {"CROP": np.ascontiguousarray(crop)[np.newaxis]}
        values: Array = self._infer(self._settings.classifiers[name].ensemble, inputs, "SCORES")[0]
        if not np.isfinite(values).all():
            # Ranked, these would look like "nothing passed min_score".
            raise StageError(f"the classifier {name} returned NaN or infinity")
        return values


def select(photo: Tensors, options: Options) -> tuple[list[Detection], bool]:
    """The objects that the request asked for, best first, and whether a cap dropped any."""
    count = photo["COUNT"].item()
    scores, class_ids = photo["SCORES"][:count], photo["CLASS_IDS"][:count]
    height, width, _ = photo["IMAGE"].shape
    xyxy = boxes.to_photo(photo["BOXES"][:count], photo["PLACEMENT"], height, width)

    thresholds = np.full(count, options.min_score, np.float32)
    for class_id, min_score in options.class_min_scores.items():
        thresholds[class_ids == class_id] = min_score
    wanted = (scores >= thresholds) & boxes.has_area(xyxy)
    if options.class_ids is not None:
        wanted &= np.isin(class_ids, options.class_ids)
    slots = np.flatnonzero(wanted)

    detections = [
        Detection(xyxy[slot].tolist(), int(class_ids[slot]), float(scores[slot]))
        for slot in slots[: options.max_objects]
    ]
    lowest = min([options.min_score, *options.class_min_scores.values()])
    truncated = len(slots) > options.max_objects or photo["CUTOFF"].item() >= lowest
    return detections, truncated
