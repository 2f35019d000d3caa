"""From words to vectors, through a model's text side. It never runs in the server."""

import logging
import unicodedata
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import onnx
import pooch
from tqdm import tqdm

from closeup_runtime.contract.errors import quoted
from closeup_runtime.engines.onnx_runtime import OnnxRuntimeSession
from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError, ConfigError
from closeup_server.files.memo import Memo
from closeup_server.graphs import class_layer
from closeup_server.graphs.graph import Graph
from closeup_server.graphs.weights import Weights
from closeup_server.machine.cores import usable_cores
from closeup_server.networks.vocabulary import Vocabulary

Tokens = tuple[int, ...]

log = logging.getLogger(__name__)


class Reader:
    """Turns a name into the tokens of its sentence."""

    def __init__(self, vocabulary: Vocabulary, text_model: Weights) -> None:
        self.length = len(text_model["embeddings.position_embedding.weight"])
        self._tokenizer = vocabulary.load()
        self._padding = self._tokenizer.token_to_id(vocabulary.padding)
        self.unknown = self._tokenizer.token_to_id("<unk>")
        if self._padding is None:
            raise BuildError(
                f"{vocabulary.tokenizer} lacks its padding token, {vocabulary.padding}."
            )

    def tokens(self, prompt: str, name: str) -> Tokens:
        """Padded to `length`, as in training."""
        ids = self._tokenizer.encode(prompt.replace("{}", name).lower()).ids
        return (*ids, *[self._padding] * (self.length - len(ids)))

    def distinct(self, table: str, prompt: str, names: list[str]) -> list[Tokens]:
        """The tokens of each name. It refuses a name that is too long, or reads like another."""
        texts: dict[Tokens, str] = {}
        for name in names:
            if any(unicodedata.category(each) == "Cs" for each in name):
                raise ConfigError(f"{table}.names: {name!a} is not UTF-8 text.")
            tokens = self.tokens(prompt, name)
            if len(tokens) > self.length:
                raise ConfigError(
                    f"{table}.names: {quoted(name)} is too long. In the prompt {quoted(prompt)} "
                    f"it takes {len(tokens)} tokens of {self.length}. Use fewer or plainer words."
                )
            if tokens in texts:
                raise ConfigError(
                    f"{table}.names: the model reads {texts[tokens]!r} and {name!r} alike. It "
                    "ignores letter case, and may know no punctuation and no script but Latin."
                )
            if self.unknown in tokens:
                log.warning("%s.names: the model can't read all of %r. Try English.", table, name)
            texts[tokens] = name
        return list(texts)


class Encoder:
    """Turns tokens into their vector. Its graph is built when the first one is asked for."""

    def __init__(self, text_model: Weights, build: Callable[[], onnx.ModelProto]) -> None:
        self._text_model, self._build = text_model, build

    @cached_property
    def _loaded(self) -> tuple[Array, OnnxRuntimeSession]:
        session = OnnxRuntimeSession(self._build().SerializeToString(), usable_cores())
        return self._text_model["embeddings.token_embedding.weight"], session

    def vector(self, tokens: Tokens) -> Array:
        embeddings, session = self._loaded
        output = session.run(["output"], {Graph.input: embeddings[np.array([tokens])]})[0][0]
        # CLIP's graph gives a row for each token. The text ends at the one with the highest id.
        return np.asarray(output if output.ndim == 1 else output[np.argmax(tokens)])


def checked_prompt(table: str, given: str | None, usual: str) -> str:
    if given and "{}" not in given:
        raise ConfigError(f'{table}.prompt needs {{}} where the name goes, as in "{usual}"')
    return given or usual


def vectors(
    text_model: Weights, build: Callable[[], onnx.ModelProto], recipe: object, texts: list[Tokens]
) -> Array:
    """A row of length 1 for each text. `recipe` is what shapes the graph, besides the weights."""
    encoder, memo = Encoder(text_model, build), Memo(f"{pooch.file_hash(text_model.path)} {recipe}")

    def vector(tokens: Tokens) -> object:
        return encoder.vector(tokens).tolist()

    progress = tqdm(texts, "Reading the names", unit="name", delay=1, leave=False, disable=None)
    return class_layer.unit(np.array([memo.get(str(x), partial(vector, x)) for x in progress]))
