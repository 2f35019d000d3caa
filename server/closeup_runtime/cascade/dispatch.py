"""From the detector's output for one photo to its result document."""

import itertools
from collections.abc import Iterator

import numpy as np

from closeup_runtime.cascade import boxes
from closeup_runtime.cascade.classifying import Classifiers, Job
from closeup_runtime.contract import document
from closeup_runtime.contract.document import Detection
from closeup_runtime.contract.errors import StageError
from closeup_runtime.contract.parameters import Options
from closeup_runtime.flags import Flags
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array, Tensors, text_tensor


class Dispatcher:
    def __init__(self, settings: Settings, classifiers: Classifiers, flags: Flags) -> None:
        self._settings = settings
        self._classifiers = classifiers
        self._flags = flags

    def answer(self, inputs: Tensors) -> Array:
        photo = {name: batch[0] for name, batch in inputs.items()}
        options = Options.from_json(photo["OPTIONS"].item())
        height, width, _ = photo["IMAGE"].shape
        if options.boxes is None:
            detections, truncated = select(photo, options)
        else:
            detections, truncated = given(options, height, width), False

        def check() -> None:
            if self._flags.is_set(photo["TICKET"].item().decode()):
                raise StageError("the front door has dropped this request")

        jobs = self._jobs(photo["IMAGE"], detections, options)
        self._classifiers.run(jobs, options.classifiers, check)
        return text_tensor(document.write(self._settings, height, width, detections, truncated))

    def _jobs(self, image: Array, detections: list[Detection], options: Options) -> Iterator[Job]:
        """Each crop that a classifier is to see. Those that are too small are noted instead."""
        for detection, name in itertools.product(detections, options.classifiers):
            route = self._settings.classifiers[name].route
            if route.applies_to(detection.class_id):
                crop = route.crop(image, detection.box_xyxy)
                if crop is None:
                    detection.answers.skipped[name] = "too_small"
                else:
                    yield detection.answers, name, crop


def given(options: Options, height: int, width: int) -> list[Detection]:
    """The caller's boxes, every one of them and in the caller's order."""
    return [
        Detection(boxes.clamp(np.array(each.box_xyxy), height, width).tolist(), each.class_id, 1.0)
        for each in options.boxes or []
    ]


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
