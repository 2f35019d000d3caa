"""What a classifier's output is: the activation that the graph adds, and the head that reads it.

closeup_runtime/cascade/heads/ has the side that runs in the server.
"""

from typing import Literal, NamedTuple

from closeup_server.config import Output
from closeup_server.errors import ConfigError
from closeup_server.networks.classifiers.source import Source

Activation = Literal["Softmax", "Sigmoid"]


class Head(NamedTuple):
    name: str
    activation: Activation | None = None
    is_multi_label: bool = False  # Several labels can be true at once.


def choose(table: str, output: Output | None, source: Source) -> Head:
    match output, source.values:
        case "text", _ if not source.steps:
            raise ConfigError(f'{table}.output = "text" needs an ONNX file of a text recogniser.')
        case "text", values:
            return Head("text", None if values == "distribution" else "Softmax")
        case "features", _:
            return Head("features")
        case None | "softmax" | "probabilities", "distribution":
            return Head("classes")
        case (None | "sigmoid", "independent") | ("probabilities", "independent" | "unclear"):
            return Head("classes", is_multi_label=True)
        case "sigmoid", "logits" | "unclear":
            return Head("classes", "Sigmoid", is_multi_label=True)
        case (None, "logits") | ("softmax", "logits" | "unclear") if source.count > 1:
            return Head("classes", "Softmax")
        case "probabilities", _:
            problem = "gives values outside 0-1, which are no probabilities"
        case _, "distribution" | "independent":
            problem = f"already ends in another activation than {output}"
        case _ if source.count == 1:
            problem = "gives one value, which a softmax would always make 1"
        case _:
            problem = "gives values that may be logits or probabilities"
    raise ConfigError(
        f'{source.weights} {problem}. Set {table}.output to "softmax" or "sigmoid" for logits, '
        'to "probabilities" if they are that already, or to "features".'
    )
