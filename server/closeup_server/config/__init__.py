"""closeup.toml. docs/configuration.md describes each key."""

from closeup_server.config.reading import load
from closeup_server.config.schema import (
    DEFAULT,
    ClassifierConfig,
    Config,
    DetectorConfig,
    Fit,
    Interpolation,
    Output,
    Precision,
)

__all__ = [
    "DEFAULT",
    "ClassifierConfig",
    "Config",
    "DetectorConfig",
    "Fit",
    "Interpolation",
    "Output",
    "Precision",
    "load",
]
