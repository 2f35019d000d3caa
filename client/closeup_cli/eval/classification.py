"""A classifier's accuracy on crops that lie in a folder for each class."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from closeup import Client, CloseupError, InvalidRequestError
from closeup._text import align
from closeup_cli import sending
from closeup_cli.eval.confusion import Confusion
from closeup_runtime.contract.errors import suggestion
from closeup_runtime.contract.values import folded
from closeup_server.files.photo_files import sort_out
from closeup_server.plan.cascade_plan import Plan

# Enough to fill the server's batches.
_IN_FLIGHT = 8
# A result's scores have four decimals.
_ROUNDING = 1e-4


class _Ranking(NamedTuple):
    best_five: list[int]  # Whatever their scores.
    answer: int | None  # None if the best is below `min_score`.


def choose(plan: Plan, name: str) -> tuple[str, list[str]]:
    """The classifier and its labels. An empty name stands for the only one."""
    labelled = {x: each.labels for x, each in plan.classifiers.items() if each.labels is not None}
    if not name and len(labelled) == 1:
        (name,) = labelled
    if name not in labelled:
        raise CloseupError(
            f"--classifier must name one that has labels; {suggestion(name, labelled)}"
        )
    return name, labelled[name]


def true_classes(root: Path, labels: list[str]) -> dict[Path, int | None]:
    folders = (each for each in sorted(root.iterdir()) if each.is_dir() and each.name[0] != ".")
    classes = {
        photo: class_id
        for folder in folders
        if (photos := sort_out(folder)[0])
        for class_id in [_class_of(folder, labels)]
        for photo in photos
    }
    if not set(classes.values()) - {None}:
        raise CloseupError(
            f"{root} must hold a folder of crops for each class, named as its label."
        )
    return classes


def _class_of(folder: Path, labels: list[str]) -> int | None:
    """For a classifier of one label, any other folder holds crops that must get no answer."""

    def simple(name: str) -> str:
        return re.sub(r"[_/]", " ", folded(name))

    def parts(label: str) -> list[str]:
        """Of "n01443537 goldfish, Carassius auratus", its WordNet id and each synonym."""
        return [simple(each) for each in re.split(r",|(?<=^n\d{8}) ", label)]

    name = simple(folder.name)
    for matches in (
        [n for n, label in enumerate(labels) if label == folder.name],
        [n for n, label in enumerate(labels) if simple(label) == name],
        [n for n, label in enumerate(labels) if name in parts(label)],
        [int(name)] if name.isdecimal() and int(name) < len(labels) != 1 else [],
    ):
        if len(matches) > 1:
            raise CloseupError(
                f"{folder} could be any of the classes {matches}. Name it by its id."
            )
        if matches:
            return matches[0]
    if len(labels) == 1:
        return None
    raise CloseupError(f"{folder} is not named as a class; {suggestion(folder.name, labels)}")


def evaluate(plan: Plan, url: str, name: str, truth: dict[Path, int | None], out: Path) -> int:
    """Returns the exit status, which is 1 if a crop was left out."""
    _, labels = choose(plan, name)
    with sending.patient(Client(url, model=plan.name)) as client:
        ask = partial(_ranking, client, name, plan.classifiers[name].min_score)
        pool = ThreadPoolExecutor(_IN_FLIGHT)
        try:
            answers = dict(sending.accepted(sending.with_progress([*truth], pool.map(ask, truth))))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    if not answers:
        raise CloseupError("None of these photos can be read.")

    pairs = Counter((truth[path], each.answer) for path, each in answers.items())
    confusion = Confusion.of(pairs, labels)
    right = sum(count for (true, given), count in pairs.items() if true == given)
    among_five = sum(truth[path] in each.best_five for path, each in answers.items())
    figures = {"top-1": 100 * right / len(answers), "top-5": 100 * among_five / len(answers)}

    out.mkdir(parents=True, exist_ok=True)
    report = {"format": 1, "classifier": name, "crops": len(answers), **figures}
    text = json.dumps({**report, "confusion": confusion.to_json()}, indent=2)
    (out / f"classifier_{name}.json").write_text(text + "\n")
    confusion.write_csv(out / f"confusion_{name}.csv")
    confusion.plot(out / f"confusion_{name}.png")

    summary = [[key, f"{value:.1f}%"] for key, value in figures.items()]
    shown = summary if len(labels) > 5 else summary[:1]
    print(*align(confusion.table()), "", f"{len(answers)} crops", *align(shown), sep="\n")
    return int(len(answers) < len(truth))


def _ranking(client: Client, name: str, min_score: float, crop: Path) -> _Ranking | CloseupError:
    """A request for each crop, so that a bad one is left out alone."""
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
