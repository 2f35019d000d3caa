"""Settles which objects a classifier or a part sees, and which part of each."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from closeup_runtime.cascade import alignment
from closeup_runtime.contract.errors import suggestion
from closeup_runtime.settings import Route, Size
from closeup_runtime.tensors import Array
from closeup_server.config import ClassifierConfig, PartConfig, RegionConfig
from closeup_server.errors import ConfigError
from closeup_server.networks import labels
from closeup_server.plan import mask_plan
from closeup_server.plan.detector_plan import DetectorPlan

# By the name of their part. None is the main detector, which may be lacking.
Detectors = Mapping[str | None, DetectorPlan]

_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))
# ArcFace's places for the eyes, the nose and the corners of the mouth, in a square of 112 pixels.
_FACE = (
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
)


def for_part(table: str, config: PartConfig, detector: DetectorPlan | None) -> Route:
    return _route(f"{table}.of", config.of, config, "detector", detector)


def for_classifier(table: str, config: ClassifierConfig, detectors: Detectors) -> Route:
    """Without its template, which `aligned` adds once the network's size is known."""
    if config.part is not None and config.part not in detectors:
        hint = suggestion(config.part, filter(None, detectors))
        raise ConfigError(f"{table}.part: there is no [parts.{config.part}]; {hint}")
    finder, detector = (
        f"parts.{config.part}" if config.part else "detector",
        detectors.get(config.part),
    )
    if config.align:
        _check_alignment(table, config, finder, detector.fields.reported_points if detector else 0)
    if config.background == "fill":
        mask_plan.check_background(table, config, finder, bool(detector and detector.masks))
    route = _route(f"{table}.classes", config.classes, config, finder, detector)
    return replace(route, part=config.part)


def aligned(route: Route, config: ClassifierConfig, size_hw: Size) -> Route:
    if not config.align:
        return route
    centred = (_template(config, size_hw) - 0.5) / (1 + 2 * config.margin)
    return replace(route, template=(centred + 0.5).round(8).tolist())


def _route(
    key: str,
    classes: list[str] | None,
    config: RegionConfig,
    finder: str,
    detector: DetectorPlan | None,
) -> Route:
    if classes and not detector:
        raise ConfigError(f'{key} chooses among a detector\'s labels, but its model is "none".')
    class_ids = labels.selection(classes, detector.labels, key) if detector else None
    for class_id in class_ids or []:
        if detector and detector.class_ids is not None and class_id not in detector.class_ids:
            name = detector.labels[class_id]
            raise ConfigError(f"{key} has {name!r}, which {finder}.classes leaves out.")
    return Route(class_ids, list(config.region), config.margin, config.min_size)


def _template(config: ClassifierConfig, size_hw: Size) -> Array:
    if config.align != "face":
        return np.array(_CORNERS if config.align == "corners" else config.align, float)
    # In a narrower input, such as 112x96, the face keeps its shape and stays in the middle.
    height, width = size_hw
    template: Array = (np.array(_FACE) / 112 - 0.5) * [height / width, 1] + 0.5
    return template


def _check_alignment(table: str, config: ClassifierConfig, finder: str, points: int) -> None:
    template = _template(config, (1, 1)).tolist()
    if len(template) != points:
        remedy = (
            "Use a detector with landmarks or rotated boxes"
            if not points
            else "Give a list of as many places"
        )
        raise ConfigError(
            f"{table}.align needs {len(template)} points of each object, but [{finder}] gives "
            f"{points or 'none'}. {remedy}, or remove it."
        )
    if alignment.onto(np.multiply(template, 1000).tolist(), template, (1000, 1000)) is None:
        raise ConfigError(f"{table}.align: these places coincide, or lie on one line.")
    for key in ("region", "resize"):
        is_for_text = key == "resize" and config.output == "text" and config.resize != "center_crop"
        if key in config.model_fields_set and not is_for_text:
            raise ConfigError(f"{table}.{key} can't go with align, which decides the crop itself.")
    if config.interpolation not in (None, "linear", "nearest"):
        raise ConfigError(f'{table}.interpolation must be "linear" or "nearest" to go with align.')
