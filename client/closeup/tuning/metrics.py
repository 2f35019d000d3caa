"""Measures how much of a network's FP32 answers or accuracy another setting keeps."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from closeup import Client, CloseupError, Result
from closeup.accuracy.evaluation import classification, detection
from closeup.accuracy.truth import crop_folders
from closeup.accuracy.truth.boxes import BoxFiles, Truth
from closeup.tuning import agreement
from closeup_runtime.settings import LOWEST_SCORE
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.execution import MOST_CALIBRATION_PHOTOS

# Beyond a classifier's own top_k, so that FP32's score for another setting's answer is known.
_FURTHER_CLASSES = 20
# Among the third of the photos that is held out. With fewer, one object outweighs the tolerance.
_FEWEST_OBJECTS = 30
# In percent. Agreement gets more, since it takes every changed answer for a worse one.
_TOLERANCE, _TOLERANCE_BY_LABELS = 3, 1.5

Answers = dict[Path, Any]


class Metric(NamedTuple):
    """What is asked of a server about one network, and how two servers' answers are compared."""

    name: str
    ask: Callable[[Client, Path], Any]  # None if the photo has no labels.
    # The share that is kept, from FP32's answers and the other's.
    kept: Callable[[Answers, Answers], float]
    # How many objects it has to go by in a photo, given FP32's result for that.
    objects_in: Callable[[Path, Result], int]
    tolerance: float = _TOLERANCE_BY_LABELS

    @property
    def least_kept(self) -> float:
        return 1 - self.tolerance / 100

    def lack_of_objects(self, table: str, held_out: dict[Path, Result], photos: int) -> str | None:
        """Explains it if the photos that are held out have too few objects to measure on."""
        count = sum(self.objects_in(*each) for each in held_out.items())
        if count >= _FEWEST_OBJECTS:
            return None
        needed, most = photos * _FEWEST_OBJECTS // max(count, 1) + 1, MOST_CALIBRATION_PHOTOS
        remedy = f"That takes about {needed} such photos."
        if needed > most:
            remedy = f"It reads at most {most} photos, so choose ones that have more."
        kind = "objects" if self.name == "agreement" else "labelled objects"
        return (
            f"[{table}] has {count} {kind} in the {len(held_out)} photos that are kept back from "
            f"calibration, and tuning needs {_FEWEST_OBJECTS}. {remedy}"
        )


def for_cascade(
    tables: list[str],
    plan: Plan,
    photos: Path,
    boxes: BoxFiles,
    classifier: str | None,
    tolerance: float | None,
) -> dict[str, Metric]:
    """Gives each network a metric: by the user's labels if they are for it, or else agreement."""
    metrics = {table: _by_agreement(plan, table.partition(".")[2]) for table in tables}
    if any(boxes):
        plan.detector_for("--coco" if boxes.coco else "--yolo")
        metrics["detector"] = _by_boxes(plan, detection.read_truth(plan, photos, boxes))
    if classifier is not None:
        name = classification.choose(plan, classifier)
        # A detector would be calibrated and measured on crops, and then be served photos.
        metrics = {} if plan.detectors else metrics
        metrics[f"classifiers.{name}"] = _by_classes(plan, name, photos)
    if tolerance is None:
        return metrics
    return {table: each._replace(tolerance=tolerance) for table, each in metrics.items()}


def _by_agreement(plan: Plan, name: str) -> Metric:
    options: dict[str, Any] = {"classifiers": [name] if name else []}
    if classifier := plan.classifiers.get(name):
        options |= {"top_k": classifier.top_k + _FURTHER_CLASSES, f"{name}.min_score": 0}
    elif not name:
        options |= {"min_score": LOWEST_SCORE}

    part = classifier.route.part if classifier else name or None

    def objects_in(_: Path, result: Result) -> int:
        objects = agreement.objects_of(result, part)
        if classifier:
            return sum(name in (*each.classifications, *each.features) for each in objects)
        return sum(each.class_id >= 0 for each in objects)

    def losses(plain: Result, other: Result) -> Iterator[agreement.Loss]:
        objects = agreement.objects_of(plain, part), agreement.objects_of(other, part)
        if not classifier:
            detector = plan.parts[name].detector if name else plan.detector_for("tune")
            yield from agreement.of_objects(detector, *objects)
            return
        # The detectors before it are in FP32 on both sides, and find the same.
        for each, twin in zip(*objects, strict=False):
            if all(name in (*x.classifications, *x.features) for x in (each, twin)):
                yield agreement.of_answers(name, classifier, each, twin)

    def kept(plain: Answers, other: Answers) -> float:
        return agreement.kept(x for photo in plain for x in losses(plain[photo], other[photo]))

    return Metric("agreement", partial(Client.predict, **options), kept, objects_in, _TOLERANCE)


def _by_boxes(plan: Plan, truth: Truth) -> Metric:
    def ask(client: Client, photo: Path) -> Result | None:
        return client.predict(photo, **detection.PARAMETERS) if photo in truth.boxes else None

    kept = _ratio(lambda results: detection.mean_ap(plan, truth, results))
    return Metric("mAP", ask, kept, lambda photo, _: len(truth.boxes.get(photo, ())))


def _by_classes(plan: Plan, name: str, folder: Path) -> Metric:
    classes = crop_folders.read(folder, plan.classifiers[name]).classes

    def ask(client: Client, crop: Path) -> bool | None:
        if crop not in classes:
            return None
        (ranked,) = client.classify([crop], classifier=name, top_k=1)
        return (ranked[0].class_id if ranked else None) == classes[crop]

    kept = _ratio(lambda is_right: sum(is_right.values()))
    return Metric("accuracy", ask, kept, lambda crop, _: crop in classes)


def _ratio(figure: Callable[[Answers], float]) -> Callable[[Answers, Answers], float]:
    def kept(plain: Answers, other: Answers) -> float:
        if not (in_fp32 := figure(plain)):
            raise CloseupError("In FP32 nothing is right by these labels. Try `closeup eval`.")
        return figure(other) / in_fp32

    return kept
