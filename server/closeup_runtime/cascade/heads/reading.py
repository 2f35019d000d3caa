"""What a classifier's head is given."""

from typing import NamedTuple

from closeup_runtime.contract.options import Ranking
from closeup_runtime.settings import Classifier
from closeup_runtime.tensors import Array


class Reading(NamedTuple):
    name: str
    classifier: Classifier
    ranking: Ranking
    values: Array  # The network's output for one window.
