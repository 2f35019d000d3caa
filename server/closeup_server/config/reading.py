"""Reads closeup.toml, and says in its own terms what is wrong with it."""

import logging
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from closeup_runtime.contract.errors import suggestion
from closeup_server.config.schema import (
    ClassifierConfig,
    Config,
    DetectorConfig,
    LimitsConfig,
    PartConfig,
    Table,
)
from closeup_server.errors import ConfigError
from closeup_server.files.text import read_toml

# With the depth at which their keys stand.
_TABLES: dict[str, tuple[type[Table], int]] = {
    "detector": (DetectorConfig, 2),
    "limits": (LimitsConfig, 2),
    "parts": (PartConfig, 3),
    "classifiers": (ClassifierConfig, 3),
}
_SHAPES = {
    "align": 'must be "corners", "face", or a list of two or more [x, y], each from 0 to 1',
    "of": "must be a list of one or more of the detector's labels, in quotes",
    "labels": 'must be "coco", "imagenet", the path of a file, or a list of names in quotes',
    "classes": "must be a list of one or more of the detector's labels, in quotes",
    "class_min_score": "must give labels a score from 0.01 to 1, as in { person = 0.5 }",
    "size": "must be [height, width] in pixels, or one number for a square",
}

log = logging.getLogger(__name__)


def load(path: Path) -> Config:
    try:
        settings = Config.model_validate(read_toml(path))
    except ValidationError as error:
        problems = dict.fromkeys(_describe(each) for each in error.errors())
        raise ConfigError("\n  ".join([f"{path} is not valid:", *problems])) from error
    if not settings.model_fields_set:
        log.warning(
            "%s is empty, so it stands for the default detector and no classifier. "
            "`closeup init` writes one for your models.",
            path,
        )
    return settings


def _describe(problem: Any) -> str:
    location = [str(part) for part in problem["loc"] if part != "[key]"]
    if not location:
        return str(problem["msg"]).removeprefix("Value error, ")
    table, depth = _TABLES.get(location[0], (Config, 1))
    key = "".join(location[depth - 1 : depth])
    if problem["type"] == "extra_forbidden":
        # Cut short, the list would lack the very keys that other tools call conf and iou.
        keys = table.model_fields
        message = f"unknown key; {suggestion(location[-1], keys, most=len(keys))}"
    elif key in _SHAPES:
        location, message = location[:depth], _SHAPES[key]
    elif problem["type"] in ("model_type", "dict_type"):
        message = "must be a table, as in [detector], [parts.NAME] or [classifiers.NAME]"
    elif problem["type"] == "string_pattern_mismatch":
        message = "a name may hold only a-z, 0-9 and _"
    elif problem["type"] == "less_than_equal" and key in ("mean", "std"):
        location.pop()
        message = (
            "is for pixels scaled to 0-1; divide each value by 255, in both mean and std "
            "(a std of 1 becomes 0.00392157)"
        )
    elif key in ("mean", "std", "region") and problem["type"] in ("missing", "too_long"):
        location, message = location[:depth], f"must have {4 if key == 'region' else 3} numbers"
    else:
        message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(location)}: {message}"
