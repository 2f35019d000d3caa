"""The request parameters. The server, the SDK and the command line all read this one list."""

from dataclasses import dataclass
from typing import Literal

# Of a box that the caller gave without a class. Every classifier sees it.
NO_CLASS = -1

# values.py reads each kind. A "threshold" is a detector's score, which has a floor.
Kind = Literal["threshold", "score", "count", "labels", "classifiers", "boxes", "switch"]


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    meaning: str
    # It chooses among detections, so it can't go with the caller's boxes.
    needs_detector: bool = False


_TOP_K = Parameter("top_k", "count", "classes from each classifier")
_CLASS_SCORE = Parameter("min_score", "score", "the lowest class score")

FOR_A_PHOTO = (
    Parameter("min_score", "threshold", "the lowest detector score", needs_detector=True),
    Parameter("classes", "labels", "only this class", needs_detector=True),
    Parameter("max_objects", "count", "the most objects in a photo", needs_detector=True),
    Parameter("boxes", "boxes", "the caller's own boxes, in place of detection"),
    Parameter("classifiers", "classifiers", "only this classifier or part"),
    _TOP_K,
    Parameter("masks", "switch", "a segmentation model's masks"),
)
DESCRIBE = Parameter("describe", "switch", "the cascade's description, in place of a result")
FOR_CROPS = (Parameter("classifier", "classifiers", "the one to run"), _CLASS_SCORE, _TOP_K)
# Written NAME.top_k, for either public model.
FOR_A_CLASSIFIER = (_CLASS_SCORE, _TOP_K)
# Written NAME.min_score too, for a photo.
FOR_A_PART = (
    Parameter("min_score", "threshold", "the part's lowest score"),
    Parameter("max_objects", "count", "the most of this part on one object"),
)
