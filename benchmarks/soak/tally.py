"""Holds every answer to the one that the same upload gets alone."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.calls import Answer

ANSWER_SECONDS = 150
DOWN = ("StatusCode.UNAVAILABLE", "model_unavailable")


@dataclass(frozen=True)
class Upload:
    kind: str
    file: bytes
    expected: Answer  # Alone, on a quiet server.


@dataclass
class Tally:
    sent: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    # When each request failed for want of a server, and when each kill came and was over.
    lost: list[float] = field(default_factory=list)
    outages: list[tuple[str, float, float]] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, upload: Upload, answer: Answer) -> None:
        with self.lock:
            self.sent[upload.kind] += 1
            self.outcomes[answer.outcome] += 1
            if answer.outcome in DOWN:
                self.lost.append(time.perf_counter())
            elif answer.outcome == "unanswered":
                self.faults["unanswered"] += 1
            elif answer.outcome != upload.expected.outcome:
                self.faults["with the wrong outcome"] += 1
            elif answer.document and not _same(answer.document, upload.expected.document):
                self.faults["with another result than alone"] += 1


def _same(document: Any, expected: Any) -> bool:
    """But for the last digit, which may differ with the size of a batch."""

    def numbers(of: Any) -> list[float]:
        found = [of["width"], of["height"]]
        for each in of["objects"]:
            scores = [ranked[0]["score"] for ranked in each["classifications"].values() if ranked]
            found += [each["class_id"], *each["box"], *(100 * x for x in (each["score"], *scores))]
        return found

    ours, theirs = numbers(document), numbers(expected)
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=0.11)
