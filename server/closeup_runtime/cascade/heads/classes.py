"""A score for each class in; the best classes out, best first."""

import numpy as np

from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.contract import document
from closeup_runtime.contract.document import Answers


def answer(reading: Reading, answers: Answers) -> None:
    name, classifier, ranking, scores = reading
    # Sorting 1,000 scores takes longer than all else that Python does for a crop.
    order = [scores.argmax()] if ranking.top_k == 1 else np.argsort(-scores, kind="stable")
    answers.classifications[name] = [
        document.entry(classifier.labels or [], class_id, scores[class_id])
        for class_id in map(int, order[: ranking.top_k])
        if scores[class_id] >= ranking.min_score
    ]
