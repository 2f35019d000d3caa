"""From the examples' features to a vector and a threshold for each class.

Each example is also tried against all the others ("leave one out"). That sets the thresholds, and
tells what to expect. benchmarks/refusals.py measures what the constants refuse.
"""

from typing import NamedTuple

import numpy as np

from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.tensors import Array
from closeup_server.graphs.class_layer import ClassVectors, unit

# Of the examples that land in their own class, this share falls below the threshold.
_REFUSED_SHARE = 0.05
# A threshold from N examples refuses about 1 in N + 1 right answers.
FEWEST_FOR_A_THRESHOLD = 8
# The logits between a perfect match and a typical picture of another class.
_LOGIT_RANGE = 15
# With too few examples, a threshold lies this far from the similarity of two classes' examples
# to a perfect match. For a face recogniser that gives about 0.35, which is the usual choice.
_TOWARDS_A_MATCH = 0.35
# If a class has several examples, it lies at most this far towards the similarity among those.
_TOWARDS_THE_OWN = 0.65


class Trials(NamedTuple):
    """For each example, with the vectors made from all the others."""

    # False for the only example of a class, and for those of no class.
    is_tried: Array
    nearest: Array  # A class id.
    similarity: Array  # To that class.
    is_typical: Array  # As near to it as a quarter of the rightly filed examples, or nearer.
    is_refused: Array
    are_enough: bool  # For the thresholds to come from these trials.


def fit(features: Array, class_ids: Array, refuses: bool) -> tuple[ClassVectors, Trials]:
    """Every class from 0 on has an example, and there are two classes or NO_CLASS."""
    features, is_filed = unit(features), class_ids != NO_CLASS
    counts = np.bincount(class_ids[is_filed])
    sums = np.stack([features[class_ids == each].sum(axis=0) for each in range(len(counts))])
    others = features[~is_filed]

    similarities = features @ unit(sums).T
    is_tried = is_filed & (counts[class_ids] > 1)
    tried, own = np.flatnonzero(is_tried), class_ids[is_tried]
    similarities[tried, own] = (features[tried] * unit(sums[own] - features[tried])).sum(axis=1)
    nearest, best = similarities.argmax(axis=1), similarities.max(axis=1)

    # A misfiled example would pull the threshold down until nothing is refused.
    right = is_tried & (nearest == class_ids)
    are_enough = bool(right.sum() >= FEWEST_FOR_A_THRESHOLD)
    between = _between_folders(sums, counts, others)
    if are_enough:
        gains = _gains(sums, counts)
        thresholds = gains * np.quantile(best[right] / gains[nearest[right]], _REFUSED_SHARE)
    else:
        thresholds = _from_few(sums, counts, max(between, 0))
    is_typical = best >= (np.quantile(best[right], 0.25) if right.any() else 1)
    is_refused = refuses & (best < thresholds[nearest])
    for each in others:
        is_refused |= is_filed & (best < features @ each)

    sharpness = _LOGIT_RANGE / max(1 - between, 0.01)
    vectors = ClassVectors(unit(sums), sharpness, thresholds if refuses else None, others)
    return vectors, Trials(is_tried, nearest, best, is_typical, is_refused, are_enough)


def _from_few(sums: Array, counts: Array, between: float) -> Array:
    """Thresholds for too few trials. A stranger is about as near to a class as another class is."""
    level = between + _TOWARDS_A_MATCH * (1 - between)
    if counts.max() > 1:
        level = min(level, between + _TOWARDS_THE_OWN * (_within(sums, counts) - between))
    # That is the similarity to one example. Their mean is shorter than 1, and scaled up.
    thresholds: Array = level * counts / np.linalg.norm(sums, axis=1).clip(1e-12)
    return thresholds


def _gains(sums: Array, counts: Array) -> Array:
    """A new picture is nearer to the mean of many examples than to that of a few: by this factor.

    Without it, a class with one example among well-filled ones would be refused most of the time.
    """
    within = _within(sums, counts)
    gains: Array = (within + (1 - within) / np.maximum(counts - 1, 1)) ** -0.5
    return gains


def _within(sums: Array, counts: Array) -> float:
    """The mean similarity of two examples of one class."""
    pairs = (counts * (counts - 1)).sum()
    return float((((sums**2).sum() - counts.sum()) / pairs).clip(0.01, 1))


def _between_folders(sums: Array, counts: Array, others: Array) -> float:
    """The mean similarity of two examples from different folders."""
    sums, counts = np.vstack([sums, others.sum(axis=0)]), np.append(counts, len(others))
    products = (sums.sum(axis=0) ** 2).sum() - (sums**2).sum()
    return float(products / (counts.sum() ** 2 - (counts**2).sum()))
