"""Tells one network's features from another's, and finds the text side that goes with them."""

import hashlib
import json
from pathlib import Path

from closeup_server import config
from closeup_server.errors import ConfigError
from closeup_server.networks import catalogue
from closeup_server.networks.classifiers.checkpoint import Checkpoint
from closeup_server.plan import digests
from closeup_server.plan.classifier_plan import ClassifierPlan, find_checkpoint


def network_digest(plan: ClassifierPlan) -> str:
    """Equal for two classifiers whose features can be compared: "WEIGHTS-PREPROCESSING".

    Indexes store it. So it leaves out the detector, the device and the precision.
    """
    source, route = plan.source, plan.route
    view = (route.region, route.margin, route.template, plan.resize, plan.normalisation)
    text = json.dumps((source.output_name, source.size_hw, view), default=digests.content)
    return f"{_weights_digest(source.weights)}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def with_text_side(network: str, model: str | None, config_file: Path | None) -> Checkpoint | None:
    """The checkpoint behind a `network_digest`, if it has a text side.

    `model` and `config_file` say where to look. The catalogue's SigLIP is known without them.
    """
    weights = network.partition("-")[0]
    if weights == _joined([catalogue.SIGLIP_SHA256]):
        return catalogue.TRANSFORMERS["siglip-base"]()
    tables = config.load(config_file).classifiers if config_file else {}
    names = [each.model for each in tables.values() if each.output == "features"]
    folder = config_file.parent if config_file else Path()
    found = (find_checkpoint("features", x, folder) for x in filter(None, [model, *names]))
    with_text = [each for each in found if each and each.text]
    same = next((each for each in with_text if _weights_digest(each.weights) == weights), None)
    if with_text and not same:
        raise ConfigError(f"{with_text[0].name} has other weights than the index was made with.")
    return same


def _weights_digest(file: Path) -> str:
    return _joined(digests.content(file))


def _joined(hashes: object) -> str:
    return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:16]
