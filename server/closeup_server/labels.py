"""Class names: a known set, a list, or a text file."""

import json
from pathlib import Path

from closeup_server import catalogue, coco, folders
from closeup_server.catalogue.downloads import fetch
from closeup_server.errors import ConfigError
from closeup_server.text_files import read_text


def resolve(setting: str | list[str], folder: Path) -> list[str]:
    """The names that a `labels` key stands for. A path is relative to `folder`."""
    if isinstance(setting, list):
        return setting
    if setting == "coco":
        return list(coco.LABELS)
    lines = read_text(folder / folders.typed(setting)).split("\n")
    return [line.strip() for line in lines if line.strip()]


def imagenet() -> list[str]:
    """The first synonym of each class: "tabby" for "tabby, tabby cat"."""
    path = fetch(catalogue.IMAGENET_LABELS)
    try:
        names = json.loads(read_text(path))["id2label"]
        return [names[str(index)].split(",")[0] for index in range(len(names))]
    except (ValueError, LookupError, TypeError) as error:
        raise ConfigError(f"{path} is not a copy of {catalogue.IMAGENET_LABELS.url}.") from error
