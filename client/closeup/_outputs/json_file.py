"""Writes a job's measurements as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path


def write_json(path: Path, figures: Mapping[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": 1, **figures}, indent=2) + "\n")
