"""One answer from those of several views. A view's weight is its quality."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from closeup._objects import Classification, DetectedObject
from closeup._types import Array

Choice = TypeVar("Choice", bound=Hashable)
Answer = TypeVar("Answer")
Ballots = Sequence[tuple[Answer, float]]
MinScore = Callable[[str], float]  # By the classifier's name.

# A sure reading may still have a wrong character or two.
_SURE_TEXT, _SAME_TEXT = 0.8, 0.6


def vote(ballots: Ballots[DetectedObject], min_score: MinScore) -> DetectedObject:
    """The first ballot's object, with the answers of all that reach their classifier's score."""
    classifications = {
        name: [each for each in _ranking(own) if each.score >= min_score(name)]
        for name, own in _by_name((x.classifications, weight) for x, weight in ballots).items()
    }
    features = {
        name: np.average([x for x, _ in own], 0, [weight for _, weight in own]).tolist()
        for name, own in _by_name((x.features, weight) for x, weight in ballots).items()
    }
    names = dict.fromkeys(name for each, _ in ballots for name in each.parts)
    parts = {name: _parts(name, ballots, min_score) for name in names}
    answered = {*classifications, *features, *parts}
    skipped = {
        x: why for each, _ in ballots for x, why in each.skipped.items() if x not in answered
    }
    return replace(
        ballots[0][0],
        classifications=classifications,
        features=features,
        skipped=skipped,
        parts=parts,
    )


def read_differently(a: DetectedObject, b: DetectedObject) -> bool:
    """Whether two views surely show different texts, as two vehicles' plates do."""
    ours, theirs = _sure_texts(a), _sure_texts(b)
    pairs = [(x, y) for name, x in ours for other, y in theirs if name == other]
    return bool(pairs) and all(SequenceMatcher(None, *x).ratio() < _SAME_TEXT for x in pairs)


def _is_text(ranked: list[Classification]) -> bool:
    return bool(ranked) and ranked[0].class_id < 0


def _sure_texts(found: DetectedObject) -> list[tuple[str, str]]:
    owners = [found, *(each for parts in found.parts.values() for each in parts)]
    return [
        (name, ranked[0].label)
        for owner in owners
        for name, ranked in owner.classifications.items()
        if _is_text(ranked) and ranked[0].score >= _SURE_TEXT
    ]


def _ranking(ballots: Ballots[list[Classification]]) -> list[Classification]:
    return _text(ballots) if any(_is_text(ranked) for ranked, _ in ballots) else _classes(ballots)


def _classes(ballots: Ballots[list[Classification]]) -> list[Classification]:
    """Votes on classes. A score is the mean, with 0 for a view that didn't name the class."""
    total = sum(weight for _, weight in ballots)
    if sum(weight for ranked, weight in ballots if not ranked) > total / 2:
        return []
    sums = _tally(((x.class_id, x.label), x.score * y) for ranked, y in ballots for x in ranked)
    return [
        Classification(label=label, class_id=class_id, score=round(score / total, 4))
        for (class_id, label), score in sums[: max(len(ranked) for ranked, _ in ballots)]
    ]


def _text(ballots: Ballots[list[Classification]]) -> list[Classification]:
    """Votes on each character, so three readings with a mistake each give the right one.

    A view in which nothing could be read has no vote.
    """
    readings = [(ranked[0], weight) for ranked, weight in ballots if ranked]
    if not readings:
        return []
    texts = [(each.label, each.score * weight) for each, weight in readings]
    length, _ = _tally((len(text), weight) for text, weight in texts)[0]
    texts = [(text, weight) for text, weight in texts if len(text) == length]
    winners = [_tally((text[at], weight) for text, weight in texts)[0] for at in range(length)]
    score = min(weight for _, weight in winners) / sum(weight for _, weight in readings)
    label = "".join(character for character, _ in winners)
    return [replace(readings[0][0], label=label, score=round(score, 4))]


def _parts(
    name: str, ballots: Ballots[DetectedObject], min_score: MinScore
) -> list[DetectedObject]:
    """Votes on the first view's parts. The other views' join them by place on the object."""
    finders = [(owner, weight) for owner, weight in ballots if owner.parts.get(name)]
    if not finders:
        return []
    places = _places(finders[0][0], name)
    groups: list[list[tuple[DetectedObject, float]]] = [[] for _ in places]
    for owner, weight in finders:
        distances = np.linalg.norm(places[:, np.newaxis] - _places(owner, name), axis=2)
        for row, column in zip(*linear_sum_assignment(distances), strict=True):
            groups[row].append((owner.parts[name][column], weight))
    voted = []
    for group in groups:
        (class_id, label), _ = _tally(((x.class_id, x.label), x.score * y) for x, y in group)[0]
        voted.append(replace(vote(group, min_score), class_id=class_id, label=label))
    return voted


def _places(owner: DetectedObject, name: str) -> Array:
    """Each part's corners, as shares of its owner's box."""
    corner, far = np.reshape(owner.box, (2, 2))
    boxes = np.array([each.box for each in owner.parts[name]])
    shares: Array = (boxes - np.tile(corner, 2)) / np.tile(far - corner, 2)
    return shares


def _by_name(
    ballots: Iterable[tuple[Mapping[str, Answer], float]],
) -> dict[str, list[tuple[Answer, float]]]:
    grouped = defaultdict(list)
    for answers, weight in ballots:
        for name, answer in answers.items():
            grouped[name].append((answer, weight))
    return grouped


def _tally(ballots: Iterable[tuple[Choice, float]]) -> list[tuple[Choice, float]]:
    """Each choice with the sum of its weights, heaviest first."""
    sums: dict[Choice, float] = defaultdict(float)
    for choice, weight in ballots:
        sums[choice] += weight
    return sorted(sums.items(), key=lambda pair: -pair[1])
