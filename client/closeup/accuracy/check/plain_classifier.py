"""A classifier in plain NumPy, one crop at a time."""

from collections.abc import Callable

import numpy as np

from closeup.accuracy.check import plain_crops, plain_text
from closeup.accuracy.check import plain_pixels as pixels
from closeup.accuracy.check.plain_crops import Patch
from closeup.accuracy.check.plain_network import PlainNetwork
from closeup_runtime.tensors import Array
from closeup_server.graphs.class_layer import ClassVectors, Refusal
from closeup_server.plan.classifier_plan import ClassifierPlan


class PlainClassifier:
    def __init__(
        self, plan: ClassifierPlan, learned: ClassVectors | None = None, is_alone: bool = False
    ) -> None:
        # `is_alone` says that it sees a part of which an object has one at most.
        self._looks_around = is_alone and not plan.resize.antialiases
        self._plan, self._learned, source = plan, learned, plan.source
        self._network = PlainNetwork(source.weights, source.load, source.output_name)

    def values(self, tensor: Array) -> Array:
        """Gives a crop's scores or features, or for text a row of scores for each step."""
        values = self._network(pixels.network_input(tensor, self._plan.normalisation))
        values = values if self._plan.head == "text" else values.ravel()
        if self._learned:
            values = _by_examples(values, self._learned)
        elif refusal := self._plan.source.refusal:
            values = _by_names(values, refusal)
        elif self._plan.activation == "Softmax":
            values = _softmax(values)
        elif self._plan.activation == "Sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        return values

    def best(self, patch: Patch, tensor: Array, cut: Callable[[Patch], Array]) -> tuple[str, float]:
        """The top class or the text, and its score. `cut` gives the tensor for a row of text."""
        plan, values = self._plan, self.values(tensor)
        labels = plan.labels or []
        if plan.head != "text":
            return labels[values.argmax()], float(values.max())
        patches = self._rows(patch, tensor, is_taller=False)
        if self._looks_around and not patches:
            taller = plain_text.taller(patch)
            patches = self._rows(taller, cut(taller), is_taller=True)
        rows = map(self.values, map(cut, patches))
        whole, *lines = (plain_text.line_of(each, labels) for each in (values, *rows))
        return plain_text.joined(whole, lines, labels)

    def _rows(self, patch: Patch, tensor: Array, is_taller: bool) -> list[Patch]:
        chw = pixels.network_input(tensor, self._plan.normalisation)
        place, may_tilt = plain_crops.place_of(self._plan, patch), not self._plan.resize.antialiases
        return list(plain_text.rows_of(patch, place, chw, may_tilt, is_taller))


def _softmax(logits: Array) -> Array:
    scores: Array = np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
    return scores


def _by_names(logits: Array, refusal: Refusal) -> Array:
    """Scores classes that are known by their names. For "none of these", all are 0."""
    own, (person, *others) = np.split(logits, [refusal.classes])
    leads = max(others) - max(own), max(others) - person
    is_outdone = leads[0] > refusal.over_a_class and leads[1] > refusal.over_a_person
    return np.zeros_like(own) if is_outdone or max(own) < refusal.lowest else _softmax(own)


def _by_examples(features: Array, learned: ClassVectors) -> Array:
    """Scores classes that are known by their examples. For "none of these", all are 0."""
    direction = features / max(float(np.linalg.norm(features)), 1e-12)
    own, rivals = learned.classes @ direction, []
    if learned.thresholds is not None:
        rivals = [max([learned.thresholds[own.argmax()], *(learned.others @ direction)])]
    logits = np.append(own, rivals) * learned.sharpness
    scores = _softmax(logits)[: len(own)]
    return scores if logits.argmax() < len(own) else np.zeros_like(scores)
