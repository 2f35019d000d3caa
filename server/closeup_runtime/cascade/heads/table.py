"""The heads that a classifier can have. Each adds to one object's answers."""

from collections.abc import Callable

from closeup_runtime.cascade.heads import classes, features, text
from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.contract.document import Answers

HEADS: dict[str, Callable[[Reading, Answers], None]] = {
    "classes": classes.answer,
    "features": features.answer,
    "text": text.answer,
}
