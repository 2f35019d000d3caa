"""Says what the detector saw in the photos that --classes left without an object.

A detector often finds the right object under a wrong label, such as a bird as a dog.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from closeup import Result, printable
from closeup._jobs.servers import Session

# Each is sent again. In an archive, most photos may lack the class.
_MOST_PHOTOS = 20


def describe(session: Session, photos: list[Path], source: Callable[[Path], Path | bytes]) -> str:
    """Counts the photos, and names each under the label of its best object of any class."""
    client, _, parameters = session
    sample = photos[:_MOST_PHOTOS]
    unfiltered: dict[str, Any] = {**parameters, "classes": None, "classifiers": []}
    outcomes = client.predict_many(map(source, sample), **unfiltered)
    by_label: dict[str, list[str]] = defaultdict(list)
    for photo, outcome in zip(sample, outcomes, strict=True):
        if isinstance(outcome, Result):
            by_label[next(iter(outcome.labels), "")].append(str(photo))
    wanted = " or ".join(parameters["classes"])
    count = "1 photo" if len(photos) == 1 else f"{len(photos)} photos"
    which = f"In the first {len(sample)}," if len(sample) < len(photos) else "There"
    lines = [f"No {wanted} was found in {count}. {which} the detector saw:"]
    lines += [f"  {x or 'nothing'}: {', '.join(names)}" for x, names in by_label.items()]
    if any(by_label):
        lines.append("If it took one for another class, add that class with another --classes.")
    return "\n".join(map(printable, lines))
