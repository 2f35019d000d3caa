"""Measures a classifier's accuracy on crops that lie in a folder for each class."""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from closeup import Client, CloseupError, InvalidRequestError
from closeup._jobs import sending
from closeup._outputs.guard import PNG_METADATA
from closeup._progress import OnProgress
from closeup.accuracy.evaluation.reports import ClassifierReport, Confusion
from closeup.accuracy.truth.crop_folders import CropTruth
from closeup_runtime.contract.errors import suggestion
from closeup_server.plan.cascade_plan import Plan

# Enough to fill the server's batches.
_IN_FLIGHT = 8
# A result's scores have four decimals.
_ROUNDING = 1e-4
_MOST_NAMES_DRAWN = 40

log = logging.getLogger(__name__)


class _Ranking(NamedTuple):
    best_five: list[int]  # Whatever their scores.
    answer: int | None  # None if the best is below `min_score`, or for "none of these".


def choose(plan: Plan, name: str) -> str:
    """Checks a classifier's name. An empty one stands for the only one that gives classes."""
    others = {x: each.head for x, each in plan.classifiers.items() if each.head != "classes"}
    names = [each for each in plan.classifiers if each not in others]
    if not name and len(names or others) == 1:
        (name,) = names or others
    if name in others:
        raise CloseupError(f"{name} gives {others[name]}, and --classifier measures only classes.")
    if name not in names:
        raise CloseupError(f"--classifier must name one that has labels; {suggestion(name, names)}")
    return name


def evaluate(
    plan: Plan, client: Client, name: str, truth: CropTruth, on_progress: OnProgress
) -> ClassifierReport:
    classifier, served = plan.classifiers[name], client.describe().classifiers.get(name)
    if served is None or served.labels != classifier.labels:
        raise CloseupError(
            f"The server at --url has no classifier {name} with these labels. "
            "Pass its own --config."
        )
    if served.aligns:
        log.warning("%s aligns what it sees, but gets these crops as they are.", name)
    (classes, left_out), pool = truth, ThreadPoolExecutor(_IN_FLIGHT)
    try:
        outcomes = pool.map(partial(_ranking, client, name, classifier.min_score), classes)
        sent = sending.with_progress(list(classes), outcomes, on_progress)
        answers = [(classes[path], each) for path, each in sending.accepted(sent)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if not answers:
        raise CloseupError("None of these photos can be read.")
    left_out.add(unread := len(classes) - len(answers), "crop", "that can't be read")

    labels, count = classifier.labels or [], len(answers)
    top_1 = 100 * sum(true == each.answer for true, each in answers) / count
    top_5 = 100 * sum(true in (*each.best_five, each.answer) for true, each in answers) / count
    confusion = Confusion.of(Counter((true, each.answer) for true, each in answers), labels)
    return ClassifierReport(name, labels, count, top_1, top_5, confusion, left_out, ok=not unread)


def plot(confusion: Confusion, path: Path) -> None:
    counts, side = confusion.counts, min(4 + 0.3 * len(confusion.columns), 14)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="Answer", ylabel="True class")
    if len(confusion.columns) <= _MOST_NAMES_DRAWN:
        names = [name[:30] for name in confusion.columns]
        axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        axes.set_yticks(range(len(confusion.rows)), names[: len(confusion.rows)], parse_math=False)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], c=colour, ha="center", va="center")
    figure.savefig(path, dpi=110, metadata=PNG_METADATA)


def _ranking(client: Client, name: str, min_score: float, crop: Path) -> _Ranking | CloseupError:
    """Classifies a crop in a request of its own, so that a bad one is left out alone."""
    try:
        (five,) = client.classify([crop], classifier=name, top_k=5, min_score=0)
        passed = [each for each in five if each.score >= min_score]
        if five and abs(five[0].score - min_score) < _ROUNDING:
            # Only the server has the unrounded score.
            (passed,) = client.classify([crop], classifier=name, top_k=1, min_score=min_score)
    except (InvalidRequestError, OSError) as error:
        # A new one, since the traceback would keep the pixels in memory.
        return InvalidRequestError(sending.cause(error).removesuffix(" (crop 0)"))
    return _Ranking([each.class_id for each in five], passed[0].class_id if passed else None)
