"""What is asked of a server about one network, and how two servers' answers are compared."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from closeup import Client, CloseupError, Result
from closeup_cli.eval import classification, detection
from closeup_cli.tune import agreement
from closeup_runtime.settings import LOWEST_SCORE
from closeup_server.plan.cascade_plan import Plan

# Beyond a classifier's own top_k, so that FP32's score for another side's answer is known.
_FURTHER_CLASSES = 20

# In percent. Agreement gets more, since it takes every changed answer for a worse one.
_TOLERANCE, _TOLERANCE_BY_LABELS = 3, 1.5

AGREEMENT = "agreement"

Answers = dict[Path, Any]


class Judge(NamedTuple):
    measure: str
    ask: Callable[[Client, Path], Any]  # None if the photo can't be judged.
    # The share that is kept, from FP32's answers and the other's.
    kept: Callable[[Answers, Answers], float]
    # How many objects it has to go by in a photo, given FP32's result for that.
    objects_in: Callable[[Path, Result], int]
    tolerance: float = _TOLERANCE_BY_LABELS

    @property
    def least_kept(self) -> float:
        return 1 - self.tolerance / 100


def for_cascade(tables: list[str], plan: Plan, args: Namespace) -> dict[str, Judge]:
    """For each of the networks that these photos can judge."""
    if args.coco or args.yolo:
        plan.detector_for("--coco" if args.coco else "--yolo")
    if args.classifier is not None and plan.detectors:
        # A detector would be calibrated and judged on crops, and then be served photos.
        tables = [f"classifiers.{classification.choose(plan, args.classifier)}"]
    return {table: for_network(table, plan, args) for table in tables}


def for_network(table: str, plan: Plan, args: Namespace) -> Judge:
    judge = _usual(table, plan, args)
    return judge if args.tolerance is None else judge._replace(tolerance=args.tolerance)


def _usual(table: str, plan: Plan, args: Namespace) -> Judge:
    """By the user's labels where they are for this network, and otherwise by agreement."""
    name = table.partition(".")[2]
    if not name and (args.coco or args.yolo):
        return _by_boxes(plan, args)
    if (
        name
        and args.classifier is not None
        and name == classification.choose(plan, args.classifier)
    ):
        return _by_classes(plan, name, args.photos)
    return _by_agreement(plan, name)


def _by_agreement(plan: Plan, name: str) -> Judge:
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

    def tallies(plain: Result, other: Result) -> Iterator[agreement.Tally]:
        objects = agreement.objects_of(plain, part), agreement.objects_of(other, part)
        if not classifier:
            detector = plan.parts[name].detector if name else plan.detector_for("tune")
            yield from agreement.of_objects(detector, *objects)
            return
        # The detectors before it are in FP32 on both sides, and find the same.
        for each, twin in zip(*objects, strict=False):
            if all(name in (*x.classifications, *x.features) for x in (each, twin)):
                yield agreement.of_answers(name, classifier, each, twin)

    return Judge(
        AGREEMENT,
        lambda client, photo: client.predict(photo, **options),
        lambda plain, other: agreement.kept(x for y in plain for x in tallies(plain[y], other[y])),
        objects_in,
        _TOLERANCE,
    )


def _by_boxes(plan: Plan, args: Namespace) -> Judge:
    truth = detection.read_truth(plan, args)

    def ask(client: Client, photo: Path) -> Result | None:
        if photo not in truth.boxes:
            return None
        return client.predict(photo, min_score=LOWEST_SCORE, classifiers=[])

    kept = _ratio(lambda results: detection.mean_ap(truth, results))
    return Judge("mAP", ask, kept, lambda photo, _: len(truth.boxes.get(photo, ())))


def _by_classes(plan: Plan, name: str, folder: Path) -> Judge:
    classifier = plan.classifiers[name]
    classes = classification.read_truth(classifier, folder).classes

    def ask(client: Client, crop: Path) -> bool | None:
        if crop not in classes:
            return None
        (ranked,) = client.classify([crop], classifier=name, top_k=1)
        return (ranked[0].class_id if ranked else None) == classes[crop]

    kept = _ratio(lambda is_right: sum(is_right.values()))
    return Judge("accuracy", ask, kept, lambda crop, _: crop in classes)


def _ratio(figure: Callable[[Answers], float]) -> Callable[[Answers, Answers], float]:
    def kept(plain: Answers, other: Answers) -> float:
        if not (in_fp32 := figure(plain)):
            raise CloseupError("In FP32 nothing is right by these labels. Try `closeup eval`.")
        return figure(other) / in_fp32

    return kept
