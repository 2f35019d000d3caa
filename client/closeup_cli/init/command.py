"""What `closeup init` does."""

import logging
import os
import re
import unicodedata
from argparse import Namespace
from pathlib import Path

import tomlkit

from closeup import CloseupError
from closeup_cli.init.commented import OPEN, CommentedTable, written
from closeup_server.networks.classifiers import onnx_file
from closeup_server.networks.classifiers.source import Source
from closeup_server.networks.detectors import recognition
from closeup_server.networks.exports import export
from closeup_server.networks.exports.export import Export

_HEAD = "A key that is commented out shows an example. docs/configuration.md has them all."
# Only to try a network that states no size.
_TRIAL_SIDES = {"detector": 640, "classifier": 224}

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    out: Path = args.out
    if os.path.lexists(out):
        raise CloseupError(f"{out} exists already. Remove it, or give --out another name.")
    detector, classifiers = _detector(_read(args.detector), out.parent), {}
    taken: set[str] = set()
    for path in args.classifiers:
        name = _name(path, taken)
        classifiers[name] = _classifier(_read(path), name, out.parent)

    document = tomlkit.document()
    document.add(tomlkit.comment(_HEAD))
    document["name"] = "closeup"
    document["detector"] = detector.toml
    if classifiers:
        document["classifiers"] = tables = tomlkit.table(is_super_table=True)
        tables.update({name: each.toml for name, each in classifiers.items()})
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(document.as_string(), encoding="utf-8")

    unknown = sum(each.open_keys for each in (detector, *classifiers.values()))
    todo = f" The files leave {unknown} settings open: look for {OPEN}." if unknown else ""
    log.info("Wrote %s.%s Then run `closeup check PHOTOS --config %s`.", out, todo, out)
    return 0


def _read(path: Path) -> Export:
    if not path.is_file():
        raise CloseupError(f"There is no file {path}.")
    return export.read(path)


def _detector(file: Export, folder: Path) -> CommentedTable:
    loaded, names = (
        recognition.load("detector", file, _trial_size(file, "detector")),
        file.metadata.labels,
    )
    fitting = recognition.matches(loaded, loaded.trial(len(names) if names else None))
    (family, reading), network = fitting[0], loaded.network
    classes = reading.classes or len(names or [])

    table = CommentedTable()
    table.set("model", _model(file, folder))
    if recognition.is_certain(fitting):
        table.set("family", family.name, f"It gives {list(network.output_dims)}.")
    else:
        choices = " or ".join(each.family.name for each in fitting)
        table.ask("family", family.name, f"other detectors give this shape too. Is it {choices}?")
    _size(table, file, "detector")
    _labels(table, names, classes, "coco" if classes == 80 else "labels.txt")
    example = (names or ["person"])[:1]
    table.set("min_score", 0.3, "The lowest score to report.")
    table.example("classes", example, "Report only these.")
    table.example("class_min_score", {example[0]: 0.5})
    if family.needs_nms:
        table.set("nms_iou", 0.45, "Above this overlap, the weaker box of a class is dropped.")
    return table


def _classifier(file: Export, name: str, folder: Path) -> CommentedTable:
    first = next(iter(file.outputs))
    # Of several outputs, one that is no vector can't be meant.
    first = next((x for x, dims in file.outputs.items() if len(dims) == 2), first)
    source = onnx_file.describe(f"classifiers.{name}", file, _trial_size(file, "classifier"), first)
    known = source.training

    table = CommentedTable()
    table.set("model", _model(file, folder))
    if len(file.outputs) > 1:
        table.ask("output_name", first, f"one of {', '.join(map(written, file.outputs))}.")
    _size(table, file, "classifier")
    _labels(table, known.labels, source.count, "imagenet" if source.count == 1000 else "labels.txt")
    _preprocessing(table, source)
    if source.values in ("distribution", "independent"):
        table.set("output", "probabilities", "The network ends in its own activation.")
    elif source.values == "logits" and source.count > 1:
        table.example("output", "sigmoid", 'For several labels at once; or "features", for re-id.')
    else:
        table.ask("output", "sigmoid", 'or "softmax", "probabilities" or "features".')
    table.example("classes", ["person"], "The detector's classes that it applies to.")
    table.example("region", [0, 0, 1, 0.3], "A part of the box: x1, y1, x2, y2 as fractions.")
    table.example("margin", 0.1, "Widens the crop on each side.")
    table.example("min_size", 24, "Skips a crop whose shorter side has fewer pixels.")
    table.example("resize", "pad", 'Keeps the proportions. The default is "stretch".')
    table.example("top_k", 3)
    table.example("min_score", 0.5, "Below it there is no answer.")
    return table


def _preprocessing(table: CommentedTable, source: Source) -> None:
    known = source.training
    if known.mean and known.std:
        table.set("mean", known.mean, "As in Ultralytics' training.")
        table.set("std", known.std)
    elif not source.takes_bytes:
        table.ask("mean", [0.485, 0.456, 0.406], "as in training, for pixels scaled to 0-1.")
        table.ask("std", [0.229, 0.224, 0.225], "likewise. These two examples are ImageNet's.")
    if not known.color_order:
        table.ask("color_order", "rgb", 'or "bgr", if training used OpenCV\'s order.')
    if not known.interpolation:
        table.ask("interpolation", "bilinear", 'or "bicubic"; OpenCV\'s resize is "linear".')


def _trial_size(file: Export, role: str) -> tuple[int, int]:
    height, width = (side or _TRIAL_SIDES[role] for side in file.size_hw or file.sides)
    return height, width


def _size(table: CommentedTable, file: Export, role: str) -> None:
    if file.size_hw:
        table.set("size", file.size_hw, "Height and width.")
    else:
        table.ask("size", _trial_size(file, role), "the height and width that it was trained at.")


def _model(file: Export, folder: Path) -> str:
    # Links in the folders are followed, as the system will follow them before a "..".
    path = os.path.relpath(file.path.parent.resolve() / file.path.name, folder.resolve())
    if any(unicodedata.category(each) == "Cs" for each in path):
        raise CloseupError(f"The path {path!a} is not UTF-8, which TOML needs. Rename the file.")
    # Otherwise it could pass for a catalogue name, a timm model or a home folder.
    is_plain = path.endswith(".onnx") and not path.lower().startswith(("~", "timm:"))
    return path if is_plain else f"./{path}"


def _labels(table: CommentedTable, names: list[str] | None, classes: int, example: str) -> None:
    if names and len(names) == classes:
        listed = ", ".join(map(written, names[:4])) + (", ..." if classes > 4 else "")
        table.comment(f"The file names its {classes} classes: {listed}")
        return
    count = f"its {classes}" if classes else "its"
    table.ask("labels", example, f"{count} class names, as a list or a text, JSON or YAML file.")


def _name(path: Path, taken: set[str]) -> str:
    letters = unicodedata.normalize("NFKD", path.stem).encode("ascii", "ignore").decode().lower()
    stem = name = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")[:60] or "classifier"
    for number in range(2, len(taken) + 2):
        name = f"{stem}_{number}" if name in taken else name
    taken.add(name)
    return name
