"""The network's values as they are."""

from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.contract.document import Answers


def answer(reading: Reading, answers: Answers) -> None:
    # To FP32's own precision, rather than with the 17 digits of a Python float.
    answers.features[reading.name] = [float(f"{value:.7g}") for value in reading.values.tolist()]
