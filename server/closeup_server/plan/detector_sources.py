"""The network that a detector's table names: one of the catalogue, or the user's own file."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from closeup_runtime.contract.errors import suggestion
from closeup_server.config import BoxesConfig
from closeup_server.errors import BuildError, ConfigError, DownloadError
from closeup_server.graphs.graph import Network, Size
from closeup_server.networks import catalogue, coco, labels
from closeup_server.networks.classifiers import checkpoint
from closeup_server.networks.detectors import by_name, decoded, detr, families, recognition
from closeup_server.networks.detectors.family import Family, Reading, Trial
from closeup_server.networks.detectors.source import Source
from closeup_server.networks.downloads import fetch
from closeup_server.networks.exports import adapt, export
from closeup_server.networks.exports.export import Export
from closeup_server.plan import model_files

_SIZE_WITHOUT_A_GRAPH = (640, 640)

log = logging.getLogger(__name__)


def find(
    table: str, config: BoxesConfig, folder: Path, label_count: int | None, allow_fallback: bool
) -> Source:
    """`label_count` is that of the table's own labels, if it has any."""
    name = config.model if config.model is not None else catalogue.DEFAULT_DETECTOR
    if config.names is not None or is_open_vocabulary(name, folder):
        return _by_name(table, name, config, folder)
    if name.lower() in catalogue.DETECTORS:
        _refuse(table, config, ("decoder", "box_units", "points"), f"{name}, which needs none")
        return _from_catalogue(table, name.lower(), config, allow_fallback)
    path = model_files.find(table, name, folder, [*catalogue.DETECTORS, *catalogue.OPEN_VOCABULARY])
    if config.family is not None and config.family not in families.NAMES:
        hint = suggestion(config.family, families.NAMES)
        raise ConfigError(f"{table}.family: {config.family!r} is unknown; {hint}")
    file = export.read(path, allows_side_inputs=True)
    if config.decoder is None:
        return _of_a_family(table, file, config, label_count)
    _refuse(table, config, ("family", "box_units", "points"), "a decoder, which gives the boxes")
    return _for_a_decoder(table, file, config)


def is_open_vocabulary(model: str, folder: Path) -> bool:
    """Whether this `model` can only stand for a detector that takes `names`."""
    is_checkpoint = model.lower().startswith(checkpoint.PREFIX) and not (folder / model).is_file()
    return is_checkpoint or model.lower() in catalogue.OPEN_VOCABULARY


def _by_name(table: str, model: str, config: BoxesConfig, folder: Path) -> Source:
    if not is_open_vocabulary(model, folder):
        raise ConfigError(
            f"{table}.names needs an OWL-ViT model, and {model} is none. Leave the model out, or "
            f'give your own checkpoint as "{checkpoint.PREFIX}NAME". Any other detector knows '
            "only its own classes, among which `classes` chooses."
        )
    if config.names is None:
        raise ConfigError(
            f"{table}.model: {model} needs the names of what to find, as --find or as "
            'names = ["traffic cone"]. A detector with classes of its own must be an ONNX file.'
        )
    _refuse(table, config, ("labels", "family", "decoder", "box_units", "points"), "names")
    names = by_name.checked_names(table, config.names)
    if entry := catalogue.OPEN_VOCABULARY.get(model.lower()):
        return by_name.describe(table, entry(), names, config)
    repository = model[len(checkpoint.PREFIX) :].strip()
    own = checkpoint.read(table, repository, folder, checkpoint.DETECTORS)
    return by_name.describe(table, own, names, config)


def _refuse(table: str, config: BoxesConfig, keys: tuple[str, ...], other: str) -> None:
    for key in keys:
        if getattr(config, key):
            raise ConfigError(f"{table}.{key} can't go with {other}. Remove the key.")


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
    names = list(entry.labels)
    if entry.build:
        size, reading = config.size or _SIZE_WITHOUT_A_GRAPH, detr.CATALOGUE_READING
        load = partial(entry.build, weights, size)
    else:
        file, reading = export.read(weights), Reading(len(names))
        if len(file.outputs) > 1:
            # Only a run shows how the outputs are joined.
            keys = BoxesConfig(family=entry.family.name, size=config.size)
            source = _of_a_family(table, file, keys, len(names))
            return replace(source, labels=names, min_score=entry.min_score)
        size = file.size_for(table, config.size)
        load = partial(_catalogue_network, table, file, size, entry.family)
    return Source(weights, size, load, entry.family, len(names), names, entry.min_score, reading)


def _catalogue_network(table: str, file: Export, size_hw: Size, family: Family) -> Network:
    """Only a stand-in for a catalogue file can fail here."""
    network = adapt.to_network(file, size_hw, next(iter(file.outputs)))
    reading = family.read(Trial(size_hw, network.samples[0]))
    if reading is None:
        raise BuildError(
            f"{file.path} gives {list(network.output_dims)} for an image, "
            f"but a {family.name} detector gives {family.layout}."
        )
    labels.check_count(list(coco.LABELS), reading.classes or 0, file.path, f"{table}.labels")
    return network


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


def _of_a_family(table: str, file: Export, config: BoxesConfig, label_count: int | None) -> Source:
    loaded = recognition.load(table, file, file.size_for(table, config.size))
    names = file.metadata.labels
    trial = loaded.trial(label_count or (len(names) if names else None), config.points)
    family, reading = match = recognition.choose(loaded, trial, config.family, config.box_units)
    if config.points not in (None, reading.points):
        raise ConfigError(
            f"{table}.points is {config.points}, but {loaded.gives}, which a {family.name} "
            f"detector does with {reading.points} points."
        )
    if names and reading.classes not in (None, len(names)) and label_count is None:
        raise ConfigError(
            f"{loaded.gives}, which would be {reading.classes} classes, but it names "
            f"{len(names)} classes. If the other columns are landmarks, set {table}.points to "
            f"their number. Otherwise set {table}.labels."
        )
    if reading.remark:
        log.warning("%s %s.", file.path, reading.remark)
    return of_a_match(loaded, match)


def of_a_match(loaded: recognition.Loaded, match: recognition.Match) -> Source:
    file, names, (family, reading) = loaded.export, loaded.export.metadata.labels, match
    if described := file.metadata.rf_detr:
        family = replace(
            family,
            letterbox=replace(family.letterbox, antialias=described.resize_antialias),
            normalisation=described.normalisation,
            normalised_like=None,
        )
    return Source(
        weights=file.path,
        size_hw=loaded.network.size_hw,
        load=lambda: loaded.network,
        family=family,
        classes=reading.classes or (len(names) if names else None),
        labels=names,
        min_score=catalogue.DEFAULT_MIN_SCORE,
        reading=reading,
        joining=loaded.joining,
        takes_bytes=file.takes_bytes,
        is_grey=file.channels == 1,
        trained_with=family.normalisation if file.metadata.is_ultralytics else None,
    )


def _for_a_decoder(table: str, file: Export, config: BoxesConfig) -> Source:
    network, raw_outputs = decoded.load(table, file, file.size_for(table, config.size))
    return Source(
        weights=file.path,
        size_hw=network.size_hw,
        load=lambda: network,
        family=decoded.FAMILY,
        classes=None,
        labels=file.metadata.labels,
        min_score=catalogue.DEFAULT_MIN_SCORE,
        reading=decoded.READING,
        raw_outputs=raw_outputs,
        takes_bytes=file.takes_bytes,
        is_grey=file.channels == 1,
    )
