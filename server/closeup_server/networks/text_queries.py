"""From the words of a search to features, through SigLIP's text side."""

import logging
import unicodedata
from functools import partial

from closeup_runtime.contract.errors import RequestError, quoted
from closeup_runtime.tensors import Array
from closeup_server.graphs import transformers
from closeup_server.graphs.weights import Weights
from closeup_server.networks import text_side
from closeup_server.networks.classifiers.checkpoint import Checkpoint

PROMPT = "a photo of {}."
# Far more than any SigLIP reads. It spares the tokenizer a book.
_MOST_CHARACTERS = 2000

log = logging.getLogger(__name__)


class QueryEncoder:
    """Gives a text the features that a picture of it would be near to."""

    def __init__(self, model: Checkpoint) -> None:
        if not (model.text and model.vocabulary):
            raise ValueError(f"{model.name} has no text side")
        weights = Weights.read(model.weights) / "text_model"
        self._reader = text_side.Reader(model.vocabulary(), weights)
        self._encoder = text_side.Encoder(
            weights, partial(transformers.for_text, weights, model.text)
        )

    def features(self, text: str) -> Array:
        words = " ".join(text.split()).rstrip(".")
        if not words:
            raise RequestError("parameter_invalid", "the text is empty")
        if any(unicodedata.category(each) == "Cs" for each in words):
            raise RequestError("parameter_invalid", "the text is not UTF-8")
        tokens = self._reader.tokens(PROMPT, words[:_MOST_CHARACTERS])
        if len(words) > _MOST_CHARACTERS or len(tokens) > self._reader.length:
            cause = f"the text is too long; the network reads {self._reader.length} tokens"
            raise RequestError("parameter_invalid", cause)
        if self._reader.unknown in tokens:
            log.warning("The network can't read all of %s. Try English.", quoted(words))
        return self._encoder.vector(tokens)
