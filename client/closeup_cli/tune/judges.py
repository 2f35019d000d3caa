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

Answers = dict[Path, Any]


class Judge(NamedTuple):
    measure: str
    ask: Callable[[Client, Path], Any]  # None if the photo can't be judged.
    # The share that is kept, from FP32's answers and the other's.
    kept: Callable[[Answers, Answers], float]
    tolerance: float = _TOLERANCE_BY_LABELS

    @property
    def least_kept(self) -> float:
        return 1 - self.tolerance / 100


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

    def tallies(plain: Result, other: Result) -> Iterator[agreement.Tally]:
        part = classifier.route.part if classifier else name or None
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
        "agreement",
        lambda client, photo: client.predict(photo, **options),
        lambda plain, other: agreement.kept(x for y in plain for x in tallies(plain[y], other[y])),
        _TOLERANCE,
    )


def _by_boxes(plan: Plan, args: Namespace) -> Judge:
    truth = detection.read_truth(plan, args)

    def ask(client: Client, photo: Path) -> Result | None:
        if photo not in truth.boxes:
            return None
        return client.predict(photo, min_score=LOWEST_SCORE, classifiers=[])

    return Judge("mAP", ask, _ratio(lambda results: detection.mean_ap(truth, results)))


def _by_classes(plan: Plan, name: str, folder: Path) -> Judge:
    classifier = plan.classifiers[name]
    classes = classification.read_truth(classifier, folder).classes

    def ask(client: Client, crop: Path) -> bool | None:
        if crop not in classes:
            return None
        (ranked,) = client.classify([crop], classifier=name, top_k=1)
        return (ranked[0].class_id if ranked else None) == classes[crop]

    return Judge("accuracy", ask, _ratio(lambda is_right: sum(is_right.values())))


def _ratio(figure: Callable[[Answers], float]) -> Callable[[Answers, Answers], float]:
    def kept(plain: Answers, other: Answers) -> float:
        if not (in_fp32 := figure(plain)):
            raise CloseupError("In FP32 nothing is right by these labels. Try `closeup eval`.")
        return figure(other) / in_fp32

    return kept
