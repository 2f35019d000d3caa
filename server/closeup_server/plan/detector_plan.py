"""Settles [detector], or the detector of a part, against the catalogue or the user's own file."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from closeup_runtime.contract.errors import suggestion
from closeup_runtime.settings import ADDED, Fitting
from closeup_server.config import BoxesConfig
from closeup_server.errors import ConfigError, DownloadError
from closeup_server.graphs.graph import Network, Normalisation, Size
from closeup_server.networks import catalogue, coco, labels
from closeup_server.networks.detectors import families, recognition
from closeup_server.networks.detectors.family import Family
from closeup_server.networks.downloads import fetch
from closeup_server.networks.exports import export
from closeup_server.plan import model_files
from closeup_server.plan.execution import Execution

_SIZE_WITHOUT_A_GRAPH = (640, 640)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """The network, and what is known of it whatever the configuration says."""

    weights: Path
    size_hw: Size
    load: Callable[[], Network]
    family: Family
    classes: int | None
    labels: list[str] | None
    min_score: float = catalogue.DEFAULT_MIN_SCORE


@dataclass(frozen=True)
class DetectorPlan:
    source: Source
    labels: list[str]
    class_ids: list[int] | None
    min_score: float
    class_min_scores: dict[int, float]
    nms_iou: float
    trims_padding: bool
    execution: Execution
    points: int = field(default=0, metadata=ADDED)  # Of each object.
    across_classes: bool = field(default=False, metadata=ADDED)
    decoder: Path | None = field(default=None, metadata=ADDED)
    raw_outputs: dict[str, tuple[int, ...]] = field(default_factory=dict, compare=False)

    def fitting(self, size_step: int | None) -> Fitting:
        """`size_step` is the served graph's."""
        return Fitting(self.source.size_hw, self.source.family.letterbox.fit, size_step)


def make(
    table: str, config: BoxesConfig, folder: Path, allow_fallback: bool, trims_padding: bool
) -> DetectorPlan:
    if trims_padding and config.accelerator == "tensorrt":
        raise ConfigError(f'{table}.padding = "least" can\'t go with TensorRT. Remove one of them.')
    name = config.model if config.model is not None else catalogue.DEFAULT_DETECTOR
    if name.lower() in catalogue.DETECTORS:
        source = _from_catalogue(table, name.lower(), config, allow_fallback)
    else:
        source = _from_file(
            table, model_files.find(table, name, folder, catalogue.DETECTORS), config
        )
    if "nms_iou" in config.model_fields_set and not source.family.needs_nms:
        log.warning("%s.nms_iou is unused, since %s gives finished boxes.", table, source.weights)

    names = _labels(table, source, config, folder)
    return DetectorPlan(
        source=source,
        labels=names,
        class_ids=labels.selection(config.classes, names, f"{table}.classes"),
        min_score=config.min_score or source.min_score,
        class_min_scores={
            class_id: score
            for label, score in config.class_min_score.items()
            for class_id in labels.ids_of(label, names, f"{table}.class_min_score")
        },
        nms_iou=config.nms_iou,
        trims_padding=trims_padding,
        execution=Execution(config.precision, config.accelerator),
    )


def _from_catalogue(table: str, name: str, config: BoxesConfig, allow_fallback: bool) -> Source:
    entry = catalogue.DETECTORS[name]
    if config.family not in (None, entry.family.name):
        raise ConfigError(
            f"{table}.family is {config.family}, but {name} is a {entry.family.name}."
        )
    try:
        weights = fetch(entry.weights)
    except DownloadError as error:
        if config.model is not None:
            raise
        entry = _fallback(error, allow_fallback)
        weights = fetch(entry.weights)

    # Loading waits until a build needs it, which a cached one doesn't.
    load: Callable[[], Network]
    if entry.build:
        size = config.size or _SIZE_WITHOUT_A_GRAPH
        load = partial(entry.build, weights, size)
    else:
        file = export.read(weights)
        size = file.size_for(table, config.size)
        load = partial(recognition.load, file, size)
    names = list(coco.LABELS)
    return Source(weights, size, load, entry.family, len(names), names, entry.min_score)


def _fallback(error: DownloadError, is_allowed: bool) -> catalogue.Detector:
    fallback = catalogue.FALLBACK_DETECTOR
    if not is_allowed:
        raise DownloadError(
            f"{error}\nOr pass --config a file that names another detector, such as:\n"
            f'  [detector]\n  model = "{fallback}"\n'
            '  [classifiers.imagenet]\n  model = "resnet18"'
        ) from error
    log.warning("%s\nUsing %s instead, which is much slower.", error, fallback)
    return catalogue.DETECTORS[fallback]


def _from_file(table: str, path: Path, config: BoxesConfig) -> Source:
    if config.family is not None and config.family not in families.NAMES:
        hint = suggestion(config.family, families.NAMES)
        raise ConfigError(f"{table}.family: {config.family!r} is unknown; {hint}")
    file = export.read(path)
    network = recognition.load(file, file.size_for(table, config.size))
    family = recognition.family_of(file, network, config.family)
    if file.takes_bytes:
        family = replace(family, normalisation=Normalisation(bgr=family.normalisation.bgr))

    names, classes = file.metadata.labels, family.count_classes(network)
    if names and classes not in (None, len(names)) and config.labels is None:
        raise ConfigError(
            f"{path} names {len(names)} classes, but its output {[1, *network.output_dims]} would "
            f"have {classes}. If it is a detector, and no pose or segmentation model, "
            f"set {table}.labels."
        )
    classes = classes or (len(names) if names else None)
    return Source(path, network.size_hw, lambda: network, family, classes, names)


def _labels(table: str, source: Source, config: BoxesConfig, folder: Path) -> list[str]:
    names = source.labels if config.labels is None else labels.resolve(config.labels, folder)
    if not names:
        count = f"its {source.classes}" if source.classes else "its"
        raise ConfigError(
            f"{source.weights} doesn't name {count} classes. "
            f'Set {table}.labels to "coco", a file or a list.'
        )
    if source.classes:
        labels.check_count(names, source.classes, source.weights, f"{table}.labels")
    elif (highest := int(source.load().samples[..., -1].max())) >= len(names):
        raise ConfigError(
            f"{source.weights} has {highest + 1} classes or more, "
            f"but {table}.labels gives {len(names)} labels."
        )
    return names
