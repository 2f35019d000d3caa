"""How many labelled photos each contender gets right."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks import turns
from benchmarks.turns import Predict


def measure(contenders: Mapping[str, Predict], folder: Path) -> dict[str, list[int]]:
    """Right, and all. A file's name starts with its class, which some object must be given."""
    paths = sorted(folder.glob("[0-9]*_*.jpg"))
    classes = [int(path.name.split("_")[0]) for path in paths]
    scores = {}
    for name, predict in contenders.items():
        found = turns.take(predict, [path.read_bytes() for path in paths], turns.CLIENTS).found
        answers = ({each.top_class for each in objects} for objects in found)
        scores[name] = [
            sum(x in given for x, given in zip(classes, answers, strict=True)),
            len(paths),
        ]
    return scores
