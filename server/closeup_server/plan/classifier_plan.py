"""Settles one [classifiers.NAME] against what is known of its network."""

import logging
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from closeup_runtime.settings import Fitting, Route
from closeup_server.config import ClassifierConfig, Fit, Interpolation
from closeup_server.errors import ConfigError
from closeup_server.files import folders
from closeup_server.graphs import resnet
from closeup_server.graphs.graph import Normalisation
from closeup_server.networks import catalogue, heads, labels
from closeup_server.networks.classifiers import (
    by_name,
    checkpoint,
    onnx_file,
    text,
    timm_models,
    transformer_models,
)
from closeup_server.networks.classifiers.checkpoint import Checkpoint
from closeup_server.networks.classifiers.source import Source, Training
from closeup_server.networks.downloads import fetch
from closeup_server.networks.exports import export
from closeup_server.plan import example_folders, execution, model_files, route_plan
from closeup_server.plan.digests import IF_USED
from closeup_server.plan.example_folders import Examples
from closeup_server.plan.execution import Execution

_MULTI_LABEL_MIN_SCORE = 0.5
# PaddleOCR pads a line with zeros after normalising it, which is this level before.
_GREY = 128

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resize:
    fit: Fit
    interpolation: Interpolation
    fill: int
    fills_background: bool = field(default=False, metadata=IF_USED)

    @property
    def antialiases(self) -> bool:
        return self.interpolation not in ("linear", "nearest")


@dataclass(frozen=True)
class ClassifierPlan:
    source: Source
    route: Route
    resize: Resize
    normalisation: Normalisation
    activation: heads.Activation | None
    labels: list[str] | None  # None for raw features.
    top_k: int
    min_score: float
    execution: Execution
    # It follows from the fields above, so the digest leaves it out.
    head: str = field(compare=False)
    # With these, `source` gives features, and the build adds the layer for the classes.
    examples: Examples | None = None

    @property
    def fitting(self) -> Fitting:
        return Fitting(self.source.size_hw, self.resize.fit, None, self.resize.fills_background)


def make(
    table: str, config: ClassifierConfig, detectors: route_plan.Detectors, folder: Path
) -> ClassifierPlan:
    run_as = execution.settle(table, config, folder)
    route = route_plan.for_classifier(table, config, detectors)
    # Before any download, so that a mistake in the folders shows at once.
    examples = _examples(table, config, folder)
    source = _source(table, config, folder)
    names: list[str] | None
    if examples:
        head, names = heads.Head("classes"), examples.labels
    else:
        head = heads.choose(table, config.output, source)
        names = None if config.output == "features" else _labels(table, config, source, folder)
    usual_min_score = _MULTI_LABEL_MIN_SCORE if head.is_multi_label else 0
    return ClassifierPlan(
        source=source,
        route=route_plan.aligned(route, config, source.size_hw),
        labels=names,
        normalisation=_normalisation(table, config, source),
        resize=_resize(table, config, source.training),
        activation=head.activation,
        top_k=config.top_k or (source.count if head.is_multi_label else 1),
        min_score=usual_min_score if config.min_score is None else config.min_score,
        execution=run_as,
        head=head.name,
        examples=examples,
    )


def _examples(table: str, config: ClassifierConfig, folder: Path) -> Examples | None:
    if config.examples is None:
        return None
    where = folder / folders.typed(config.examples)
    return example_folders.read(f"{table}.examples", where, refuses=config.unknown)


def find_checkpoint(table: str, model: str, folder: Path) -> Checkpoint | None:
    """The Transformers model that a `model` key names, if it names one."""
    if model.lower().startswith(checkpoint.PREFIX):
        return checkpoint.read(table, model[len(checkpoint.PREFIX) :].strip(), folder)
    entry = catalogue.TRANSFORMERS.get(model.lower())
    return entry() if entry else None


def _source(table: str, config: ClassifierConfig, folder: Path) -> Source:
    features = config.output == "features" or config.examples is not None
    transformer = find_checkpoint(table, config.model, folder)
    if config.names is not None:
        return by_name.describe(table, transformer, config)
    if transformer:
        return transformer_models.describe(table, transformer, config.size, features)
    if config.model.lower().startswith(timm_models.PREFIX):
        name = config.model[len(timm_models.PREFIX) :].strip()
        return timm_models.describe(table, name, folder, config.size, features)
    if entry := catalogue.CLASSIFIERS.get(config.model.lower()):
        weights, size = fetch(entry.weights), config.size or resnet.SIZE
        load = partial(resnet.build, weights, size, features)
        names = labels.imagenet() if config.labels is None and not features else None
        # The fast resize: docs/configuration.md gives what it costs.
        training = Training(names, entry.mean, entry.std, "rgb", "linear")
        count = entry.features if features else entry.classes
        return Source(weights, "output", size, load, count, "logits", training)
    if _is_for_the_hub(config.model, folder):
        raise ConfigError(
            f"{table}.model: {config.model} is no ONNX file. For a Transformers model, "
            f'write "{checkpoint.PREFIX}{config.model}".'
        )
    known = [*catalogue.CLASSIFIERS, *catalogue.TRANSFORMERS]
    file = export.read(model_files.find(table, config.model, folder, known))
    describe = text.describe if config.output == "text" else onnx_file.describe
    return describe(table, file, file.size_for(table, config.size), config.output_name)


def _is_for_the_hub(model: str, folder: Path) -> bool:
    path = folder / folders.typed(model)
    is_a_name = re.fullmatch(r"[\w-]+/[\w-]+", model) and not path.parent.exists()
    return bool(is_a_name) or (path / "model.safetensors").is_file()


def _labels(table: str, config: ClassifierConfig, source: Source, folder: Path) -> list[str]:
    if config.output == "text":
        return text.characters(table, config.labels, source, folder)
    names = source.training.labels
    if config.labels is not None:
        names = labels.resolve(config.labels, folder)
    if names is None:
        raise ConfigError(
            f"{source.weights} doesn't name its {source.count} classes. Set {table}.labels to "
            '"imagenet", a file or a list; or, for raw values, output = "features".'
        )
    labels.check_count(names, source.count, source.weights, f"{table}.labels")
    return labels.checked(names, source.weights)


def _normalisation(table: str, config: ClassifierConfig, source: Source) -> Normalisation:
    # A grey network's luma is taken from RGB.
    bgr = config.color_order == "bgr" and not source.is_grey
    if source.takes_bytes:
        if config.mean or config.std:
            log.warning("%s.mean and std are unused, since its network takes bytes.", table)
        return Normalisation(bgr=bgr)
    mean, std = config.mean or source.training.mean, config.std or source.training.std
    if mean is None or std is None:
        # A wrong guess here would cost accuracy without any error.
        raise ConfigError(
            f"{source.weights} doesn't say how its pixels are normalised, so it needs "
            f"{table}.mean and std: the values that it was trained with, for pixels scaled to 0-1."
        )
    return Normalisation(_for_bytes(mean), _for_bytes(std), bgr)


def _resize(table: str, config: ClassifierConfig, training: Training) -> Resize:
    interpolation = config.interpolation or ("linear" if config.align else training.interpolation)
    unsaid = [] if config.color_order or training.color_order else ['color_order = "rgb"']
    unsaid += [] if interpolation else ['interpolation = "linear"']
    if unsaid:
        log.warning(
            "%s: taking %s, which its file doesn't confirm. Write there what it was trained with.",
            *(table, " and ".join(unsaid)),
        )
    if config.resize == "center_crop":
        log.warning(
            '%s.resize = "center_crop" cuts off both ends of a long box, such as a person\'s head.',
            table,
        )
    # A list of places says where the points land in the whole input.
    is_a_line = config.output == "text" and config.align in (None, "corners")
    fit = config.resize or ("pad_right" if is_a_line else "stretch")
    usual_fill = _GREY if fit == "pad_right" else 0
    fill = usual_fill if config.fill is None else config.fill
    return Resize(fit, interpolation or "linear", fill, config.background == "fill")


def _for_bytes(fractions: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(round(255 * value, 6) for value in fractions)
