"""A classifier from its classes' names alone. SigLIP's text side runs only in the build."""

import math
from dataclasses import replace
from functools import partial

from closeup_server.config import ClassifierConfig
from closeup_server.errors import ConfigError
from closeup_server.files.text import trimmed
from closeup_server.graphs import class_layer, transformers
from closeup_server.graphs.graph import Network
from closeup_server.graphs.transformers import Architecture
from closeup_server.graphs.weights import Weights
from closeup_server.networks import text_side
from closeup_server.networks.classifiers import other_things, transformer_models
from closeup_server.networks.classifiers.checkpoint import Checkpoint
from closeup_server.networks.classifiers.source import Source
from closeup_server.networks.text_side import Tokens

_PROMPT = "a photo of a {}."


def describe(table: str, model: Checkpoint | None, config: ClassifierConfig) -> Source:
    if not (
        model and model.text and model.vocabulary and "logit_scale" in Weights.read(model.weights)
    ):
        raise ConfigError(
            f"{table}.names needs a SigLIP model with its text side, and {config.model} is none. "
            "Remove model, or give it examples in place of names."
        )
    names = list(map(trimmed, config.names or []))
    if len(names) < (1 if config.output == "sigmoid" else 2) or not all(names):
        raise ConfigError(f"{table}.names needs two or more names, none of them empty.")
    prompt = text_side.checked_prompt(table, config.prompt, _PROMPT)
    reader = text_side.Reader(model.vocabulary(), Weights.read(model.weights) / "text_model")
    texts, refusal = reader.distinct(table, prompt, names), None
    # After a sigmoid, each name has a threshold of its own.
    if config.unknown and config.output != "sigmoid":
        refusal = other_things.refusal(names, config)
        texts += (reader.tokens(_PROMPT, each)[: reader.length] for each in other_things.NAMES)
    features = transformer_models.describe(table, model, config.size, features=True)
    return replace(
        features,
        load=partial(_network, features, model.text, texts),
        count=len(names),
        training=replace(features.training, labels=names),
        refusal=refusal,
        recipe=(model.architecture, model.text, texts),
    )


def _network(features: Source, text: Architecture, texts: list[Tokens]) -> Network:
    weights = Weights.read(features.weights)
    model = weights / "text_model"
    vectors = text_side.vectors(model, partial(transformers.for_text, model, text), text, texts)
    scale, bias = math.exp(weights["logit_scale"].item()), weights["logit_bias"].item()
    return class_layer.with_logits(features.load(), vectors, scale, bias)
