"""When `names` answers "none of these".

On crops of COCO's objects and on ImageNet photos, the constants refuse about 84% of other things,
and up to 8% of those that the names are meant for. For bare adjectives it is 57% and 14%.

SigLIP's own score doesn't tell: "helmet" gets more on a bear than on many a person. So the names
also compete with common things, which the model scores far higher where they are what it sees.
"""

import re

from closeup_server.config import ClassifierConfig
from closeup_server.graphs.class_layer import Refusal
from closeup_server.networks import coco

# These score high on a person who holds, wears or rides them.
_WITH_PEOPLE = (
    *("person", "bicycle", "motorcycle", "backpack", "umbrella", "handbag", "tie", "suitcase"),
    *("frisbee", "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove"),
    *("skateboard", "surfboard", "tennis racket", "remote", "cell phone", "hair drier"),
    "toothbrush",
)
_THINGS = (
    *(each for each in coco.LABELS if each not in _WITH_PEOPLE),
    *("animal", "insect", "fish", "reptile", "flower", "tree", "food"),
    *("vehicle", "building", "furniture"),
)
# Their logits follow those of the classes, in this order.
NAMES = ("person", *_THINGS)

# In logits. Names often describe people, so what may be a person is not refused as another thing.
_OVER_A_NAME, _OVER_A_NEGATION, _OVER_A_PERSON = 5.0, 1.0, 6.0
_LOWEST_LOGIT, _NO_LOWEST_LOGIT = -12.0, -1e4
_NEGATION = re.compile(r"\b(no|non|not|without)\b")


def refusal(names: list[str], config: ClassifierConfig) -> Refusal:
    usual = Refusal(len(names), len(_THINGS), _LOWEST_LOGIT, _OVER_A_NAME, _OVER_A_PERSON)
    if config.classes or config.part:
        # The names are meant for these objects, however little of them they describe.
        return usual._replace(lowest=_NO_LOWEST_LOGIT)
    if _NEGATION.search(" ".join(names).lower().replace("_", " ")):
        # "No helmet" scores about the same on anything, so the picture has to decide.
        return usual._replace(lowest=_NO_LOWEST_LOGIT, over_a_class=_OVER_A_NEGATION)
    return usual
