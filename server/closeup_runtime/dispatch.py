"""From the detector's output for one photo to its result document."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from closeup_runtime import boxes, document
from closeup_runtime.document import Detection, Entry
from closeup_runtime.errors import StageError
from closeup_runtime.parameters import Options, Ranking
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
        for detection in detections:
            for name, ranking in options.classifiers.items():
                window.acquire()
                call = self._pool.submit(self._classify, image, detection, name, ranking)
                call.add_done_callback(lambda _: window.release())
                calls.append((detection, name, call))
        for detection, name, call in calls:
            detection.classifications[name] = call.result()

    def _classify(
        self, image: Array, detection: Detection, name: str, ranking: Ranking
    ) -> list[Entry]:
        classifier = self._settings.classifiers[name]
        crop = np.ascontiguousarray(boxes.cut(image, detection.box_xyxy, classifier.margin))
        scores = self._infer(classifier.ensemble, {"CROP": crop[np.newaxis]}, "SCORES")[0]
        if np.isnan(scores).any():
            # Ranked, these would look like "nothing passed min_score".
            raise StageError(f"the classifier {name} returned NaN")
        return document.rank(scores, classifier.labels, ranking)


def select(photo: Tensors, options: Options) -> tuple[list[Detection], bool]:
    """The objects that the request asked for, best first, and whether a cap dropped any."""
    count = photo["COUNT"].item()
    scores, class_ids = photo["SCORES"][:count], photo["CLASS_IDS"][:count]
    height, width, _ = photo["IMAGE"].shape
    xyxy = boxes.to_photo(photo["BOXES"][:count], photo["PLACEMENT"], height, width)

    wanted = (scores >= options.min_score) & boxes.has_area(xyxy)
    if options.class_ids is not None:
        wanted &= np.isin(class_ids, options.class_ids)
    slots = np.flatnonzero(wanted)

    detections = [
        Detection(xyxy[slot].tolist(), int(class_ids[slot]), float(scores[slot]))
        for slot in slots[: options.max_objects]
    ]
    truncated = len(slots) > options.max_objects or photo["CUTOFF"].item() >= options.min_score
    return detections, truncated
