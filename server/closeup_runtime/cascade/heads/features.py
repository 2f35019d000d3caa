"""The network's values as they are."""

from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.contract import numbers


def answer(reading: Reading) -> None:
    for values, answers in zip(numbers.lists(reading.values), reading.targets, strict=True):
        answers.features[reading.name] = values
