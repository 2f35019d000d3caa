"""A configuration with nothing left open: files on disk, labels read, defaults filled in."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TypeVar

import pooch

from closeup_runtime.errors import suggestion
from closeup_server import catalogue, folders, labels
from closeup_server.builder import execution
from closeup_server.builder.execution import Execution, Photos
from closeup_server.catalogue.downloads import fetch
from closeup_server.config import ClassifierConfig, Config, DetectorConfig
from closeup_server.detectors import FAMILIES
from closeup_server.detectors.family import Family
from closeup_server.errors import ConfigError, DownloadError
from closeup_server.graphs import onnx_file, resnet
from closeup_server.graphs.graph import Network, Normalisation, Size
from closeup_server.sizing import Device

Value = TypeVar("Value")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectorPlan:
    weights: Path
    load: Callable[[Path], Network]
    family: Family
    labels: list[str]
    min_score: float
    nms_iou: float
    trims_padding: bool


@dataclass(frozen=True)
class ClassifierPlan:
    weights: Path
    load: Callable[[Path, Size | None], Network]
    labels: list[str]
    size_hw: Size | None
    normalisation: Normalisation
    margin: float
    top_k: int
    min_score: float
    execution: Execution


@dataclass(frozen=True)
class Plan:
    name: str
    detector: DetectorPlan
    classifiers: dict[str, ClassifierPlan]
    # Pixels travel as UINT8, and the ONNX graphs normalise them.
    folds_normalisation: bool

    def digest(self) -> str:
        """Of the weights and the settings, wherever the files lie."""
        return hashlib.sha256(json.dumps(self, default=_content).encode()).hexdigest()


def make(config: Config, folder: Path, device: Device, *, allow_fallback: bool) -> Plan:
    """Downloads what is missing. Paths in the configuration are relative to `folder`."""
    # Without padding only photos of one shape share a batch, and scores move a little. That pays
    # once a lower precision has made the detector a large share of the time.
    is_exact = all(each.precision == "fp32" for each in config.classifiers.values())
    padding = config.detector.padding or ("full" if is_exact else "least")
    normalise_in = config.normalise_in or ("network" if device == "cpu" else "dali")
    return Plan(
        config.name,
        _detector(config.detector, folder, allow_fallback, padding == "least"),
        {x: _classifier(x, each, folder, device) for x, each in config.classifiers.items()},
        folds_normalisation=normalise_in == "network",
    )


def _detector(
    config: DetectorConfig, folder: Path, allow_fallback: bool, trims_padding: bool
) -> DetectorPlan:
    name = config.model if config.model is not None else catalogue.DEFAULT_DETECTOR
    if name not in catalogue.DETECTORS:
        weights = _file("detector", name, folder, catalogue.DETECTORS)
        return _own_detector(weights, config, folder, trims_padding)

    entry = catalogue.DETECTORS[name]
    if config.family not in (None, entry.family.name):
        raise ConfigError(
            f"detector.family is {config.family}, but {name} is a {entry.family.name}."
        )
    try:
        weights = fetch(entry.weights)
    except DownloadError as error:
        if config.model is not None:
            raise
        fallback = catalogue.FALLBACK_DETECTOR
        if not allow_fallback:
            raise DownloadError(
                f"{error}\nOr pass --config a file that names another detector, such as:\n"
                f'  [detector]\n  model = "{fallback}"\n'
                '  [classifiers.imagenet]\n  model = "resnet18"'
            ) from error
        log.warning("%s\nUsing %s instead, which is much slower.", error, fallback)
        entry = catalogue.DETECTORS[fallback]
        weights = fetch(entry.weights)
    return DetectorPlan(
        weights=weights,
        load=entry.load,
        family=entry.family,
        labels=labels.resolve(config.labels or "coco", folder),
        min_score=config.min_score or entry.min_score,
        nms_iou=config.nms_iou,
        trims_padding=trims_padding,
    )


def _own_detector(
    weights: Path, config: DetectorConfig, folder: Path, trims_padding: bool
) -> DetectorPlan:
    family = _required(config.family, "detector.family", " or ".join(FAMILIES))
    if family not in FAMILIES:
        raise ConfigError(f"detector.family: {family!r} is unknown; {suggestion(family, FAMILIES)}")
    names = _required(config.labels, "detector.labels", '"coco", a text file or a list')
    return DetectorPlan(
        weights=weights,
        load=onnx_file.load,
        family=FAMILIES[family],
        labels=labels.resolve(names, folder),
        min_score=config.min_score or catalogue.DEFAULT_MIN_SCORE,
        nms_iou=config.nms_iou,
        trims_padding=trims_padding,
    )


def _classifier(
    name: str, config: ClassifierConfig, folder: Path, device: Device
) -> ClassifierPlan:
    table = f"classifiers.{name}"
    run_as = execution.settle(table, config, folder, device)
    if entry := catalogue.CLASSIFIERS.get(config.model):
        weights = fetch(entry.weights)
        names = labels.resolve(config.labels, folder) if config.labels else labels.imagenet()
        mean, std = config.mean or list(entry.mean), config.std or list(entry.std)
    else:
        weights = _file(table, config.model, folder, catalogue.CLASSIFIERS)
        setting = _required(config.labels, f"{table}.labels", "a text file or a list")
        names = labels.resolve(setting, folder)
        # A wrong guess here would cost accuracy without any error.
        trained = "the three values it was trained with, for RGB pixels scaled to 0-1"
        mean = _required(config.mean, f"{table}.mean", trained)
        std = _required(config.std, f"{table}.std", trained)
    return ClassifierPlan(
        weights=weights,
        load=resnet.build if entry else onnx_file.load,
        labels=names,
        size_hw=(config.size[0], config.size[1]) if config.size else None,
        normalisation=Normalisation(_for_bytes(mean), _for_bytes(std)),
        margin=config.margin,
        top_k=config.top_k,
        min_score=config.min_score,
        execution=run_as,
    )


def _for_bytes(fractions: list[float]) -> tuple[float, ...]:
    return tuple(round(255 * value, 6) for value in fractions)


def _file(table: str, model: str, folder: Path, known: Iterable[str]) -> Path:
    path = folder / folders.typed(model)
    if path.is_file():
        return path
    if path.suffix:
        raise ConfigError(f"{table}.model: there is no file {path}.")
    raise ConfigError(
        f"{table}.model: {model!r} is not in the catalogue; {suggestion(model, known)}"
    )


def _required(value: Value | None, key: str, expected: str) -> Value:
    if value is None:
        raise ConfigError(f"An ONNX file needs {key}: {expected}.")
    return value


def _content(value: object) -> object:
    """What stands for a part of the plan in its digest."""
    if isinstance(value, Path):
        others = [] if value.suffix == ".safetensors" else onnx_file.external_data(value)
        return [pooch.file_hash(file) for file in (value, *others)]
    if isinstance(value, Photos):
        return value.digests
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {name: part for name, part in parts.items() if not callable(part)}
    raise TypeError(value)
