"""An open-vocabulary detector: the vectors of its classes' names become its last layer."""

import logging
import unicodedata
from dataclasses import dataclass, replace
from functools import partial

from closeup_runtime.contract.errors import quoted
from closeup_runtime.contract.values import folded
from closeup_server.config import BoxesConfig
from closeup_server.errors import ConfigError
from closeup_server.files.text import trimmed
from closeup_server.graphs import owl_vit as owl_vit_graph
from closeup_server.graphs.graph import Network, Normalisation, Size
from closeup_server.graphs.transformers import Architecture
from closeup_server.graphs.weights import Weights
from closeup_server.networks import text_side
from closeup_server.networks.classifiers import transformer_models
from closeup_server.networks.classifiers.checkpoint import Checkpoint
from closeup_server.networks.detectors import owl_vit
from closeup_server.networks.detectors.family import Reading
from closeup_server.networks.detectors.source import Source
from closeup_server.networks.text_side import Tokens

PROMPT = "a photo of a {}"
# OWL-ViT's scores run low. This has the best F1 on COCO photos: docs/find.md has the figures.
MIN_SCORE = 0.12
# Each name adds a candidate for each patch. LVIS, the largest usual set, has 1,203.
_MOST_NAMES = 2000
# The model doesn't get them: it reads 'dog' as the contraction 'd and "og".
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e "

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NamedSource(Source):
    """A detector whose graph depends on more than its weights' file."""

    recipe: object = None  # Only the digest reads it.


def checked_names(table: str, given: list[str]) -> list[str]:
    """The labels. This needs no model, so a mistake is refused before a download."""
    if len(given) > _MOST_NAMES:
        raise ConfigError(f"{table}.names has {len(given)} names, and the most is {_MOST_NAMES}.")
    names: dict[str, str] = {}
    for number, name in enumerate(map(trimmed, given), 1):
        if not (key := folded(name.strip(_QUOTES))):
            raise ConfigError(f"{table}.names: name {number} of {len(given)} is empty.")
        if earlier := names.get(key):
            raise ConfigError(
                f"{table}.names: {quoted(name)} repeats {quoted(earlier)}. Give each name once."
            )
        names[key] = name
    # Its tokenizer takes any script, but it finds a dog for the Chinese word for a cat.
    if foreign := next(filter(_has_another_script, names.values()), None):
        log.warning("%s.names: the model hardly knows %s. Try English.", table, quoted(foreign))
    return list(names.values())


def describe(table: str, model: Checkpoint, names: list[str], config: BoxesConfig) -> Source:
    assert model.text
    assert model.vocabulary
    weights = Weights.read(model.weights)
    if not (weights / "box_head").exists():
        raise ConfigError(
            f"{table}.model: {model.name} has no box head. Save it as an OwlViTForObjectDetection."
        )
    size = transformer_models.size_for(table, model, config.size)
    prompt = text_side.checked_prompt(table, config.prompt, PROMPT)
    reader = text_side.Reader(model.vocabulary(), weights / owl_vit_graph.TEXT_MODEL)
    texts = reader.distinct(table, prompt, [name.strip(_QUOTES) for name in names])
    mean, std = (tuple(round(255 * x, 6) for x in each) for each in (model.mean, model.std))
    return NamedSource(
        weights=model.weights,
        size_hw=size,
        load=partial(_network, model, model.text, size, texts),
        family=replace(owl_vit.FAMILY, normalisation=Normalisation(mean, std)),
        classes=len(names),
        labels=names,
        min_score=MIN_SCORE,
        reading=Reading(len(names), "fractions"),
        recipe=(model.architecture, model.text, texts),
    )


def _has_another_script(name: str) -> bool:
    return any(x.isalpha() and "LATIN" not in unicodedata.name(x, "") for x in name)


def _network(model: Checkpoint, text: Architecture, size_hw: Size, texts: list[Tokens]) -> Network:
    weights = Weights.read(model.weights)
    build = partial(owl_vit_graph.for_text, weights, text)
    vectors = text_side.vectors(weights / owl_vit_graph.TEXT_MODEL, build, text, texts)
    return owl_vit_graph.build(model.weights, model.architecture, size_hw, vectors)
