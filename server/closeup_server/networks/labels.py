"""Class names: a known set, a list, or a file of text, JSON or YAML."""

import json
import re
from pathlib import Path

import yaml

from closeup_runtime.contract.errors import suggestion
from closeup_runtime.contract.values import folded
from closeup_server.errors import ConfigError
from closeup_server.files import folders
from closeup_server.files.text import read_text
from closeup_server.networks import coco
from closeup_server.networks.downloads import Download, fetch
from closeup_server.networks.hugging_face import HubFile

# timm's own files don't name the classes.
_IMAGENET = Download(
    "imagenet_labels.json",
    HubFile("microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19", "config.json"),
    "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
)
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)+)\1""")


def resolve(setting: str | list[str], folder: Path) -> list[str]:
    """The names that a `labels` key stands for. A path is relative to `folder`."""
    if isinstance(setting, list):
        return setting
    path = folder / folders.typed(setting)
    if setting.lower() in ("coco", "imagenet") and not path.is_file():
        return list(coco.LABELS) if setting.lower() == "coco" else imagenet()
    return read(path)


def read(path: Path) -> list[str]:
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            return from_data(json.loads(text))
        if path.suffix.lower() in (".yaml", ".yml"):
            # This loader keeps every value as text, so that the classes `no` and `007` survive.
            return from_data(yaml.load(text, yaml.BaseLoader))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"Can't read labels from {path}: {error}") from error
    lines = filter(None, map(str.strip, text.split("\n")))
    return [quoted[2] if (quoted := _QUOTED.fullmatch(line)) else line for line in lines]


def from_data(data: object) -> list[str]:
    """From a list, or a mapping between ids and names, alone or under `names` or `id2label`."""
    if isinstance(data, dict):
        nested = (data.get(key) for key in ("names", "id2label"))
        data = next((each for each in nested if isinstance(each, list | dict)), data)
    if isinstance(data, dict):
        if not all(str(key).isdecimal() for key in data) or _are_ids(list(data.values())):
            data = {str(class_id): name for name, class_id in data.items()}
        by_id = {str(class_id): name for class_id, name in data.items()}
        data = [by_id.get(str(class_id)) for class_id in range(len(by_id))]
    if not (data and isinstance(data, list) and all(isinstance(x, str | int) for x in data)):
        raise ValueError(
            "it must hold a list of names, or a name for each id from 0 on, "
            "alone or under `names` or `id2label`."
        )
    return [str(name) for name in data]


def _are_ids(values: list[object]) -> bool:
    """As in torchvision's class_to_idx, whose names may be numbers too."""
    return all(isinstance(x, int) for x in values) and set(values) == set(range(len(values)))


def imagenet() -> list[str]:
    """The first synonym of each class: "tabby" for "tabby, tabby cat"."""
    return [name.split(",")[0] for name in read(fetch(_IMAGENET))]


def ids_of(name: str, labels: list[str], key: str) -> list[int]:
    """Of every class with this name, in any letter case. `key` is where the user wrote it."""
    ids = [class_id for class_id, label in enumerate(labels) if folded(label) == folded(name)]
    if not ids:
        raise ConfigError(f"{key}: there is no class {name!r}; {suggestion(name, labels)}")
    return ids


def selection(names: list[str] | None, labels: list[str], key: str) -> list[int] | None:
    if names is None:
        return None
    return sorted({class_id for name in names for class_id in ids_of(name, labels, key)})


def check_count(labels: list[str], classes: int, weights: Path, key: str) -> None:
    if classes != len(labels):
        raise ConfigError(f"{weights} has {classes} classes, but {key} gives {len(labels)} labels.")
