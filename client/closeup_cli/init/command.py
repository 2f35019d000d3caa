"""What `closeup init` does."""

import json
import logging
import os
import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from closeup import CloseupError
from closeup_server.networks.classifiers import onnx_file
from closeup_server.networks.classifiers.source import Source
from closeup_server.networks.detectors import recognition
from closeup_server.networks.exports import export
from closeup_server.networks.exports.export import Export

_OPEN = "FILL IN:"
# Only to try a network that states no size.
_TRIAL_SIDES = {"detector": 640, "classifier": 224}

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    out: Path = args.out
    if os.path.lexists(out):
        raise CloseupError(f"{out} exists already. Remove it, or give --out another name.")
    lines = [
        "# A key that is commented out shows an example. docs/configuration.md has them all.",
        'name = "closeup"',
        *_detector(_read(args.detector), out.parent),
    ]
    taken: set[str] = set()
    for path in args.classifiers:
        lines += _classifier(_read(path), _name(path, taken), out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text("\n".join(lines) + "\n", encoding="utf-8")

    unknown = sum(_OPEN in line for line in lines)
    todo = f" The files leave {unknown} settings open: look for {_OPEN[:-1]}." if unknown else ""
    log.info("Wrote %s.%s Then run `closeup check PHOTOS --config %s`.", out, todo, out)
    return 0


def _read(path: Path) -> Export:
    if not path.is_file():
        raise CloseupError(f"There is no file {path}.")
    return export.read(path)


def _detector(file: Export, folder: Path) -> Iterator[str]:
    network = recognition.load(file, _trial_size(file, "detector"))
    fitting = recognition.candidates(file, network)
    family, names = fitting[0], file.metadata.labels
    classes = family.count_classes(network) or len(names or [])

    yield from ("", "[detector]", _model(file, folder))
    if recognition.is_certain(fitting):
        yield _setting("family", family.name, f"It gives {list(network.output_dims)}.")
    else:
        choices = " or ".join(each.name for each in fitting)
        yield _ask("family", family.name, f"other detectors give this shape too. Is it {choices}?")
    yield from _size(file, "detector")
    yield _labels(names, classes, "coco" if classes == 80 else "labels.txt")
    example = (names or ["person"])[:1]
    yield _setting("min_score", 0.3, "The lowest score to report.")
    yield _example("classes", example, "Report only these.")
    yield f"# class_min_score = {{ {_toml(example[0])} = 0.5 }}"
    if family.needs_nms:
        yield _setting("nms_iou", 0.45, "Above this overlap, the weaker box of a class is dropped.")


def _classifier(file: Export, name: str, folder: Path) -> Iterator[str]:
    first = next(iter(file.outputs))
    # Of several outputs, one that is no vector can't be meant.
    first = next((x for x, dims in file.outputs.items() if len(dims) == 2), first)
    source = onnx_file.describe(f"classifiers.{name}", file, _trial_size(file, "classifier"), first)
    known = source.training

    yield from ("", f"[classifiers.{name}]", _model(file, folder))
    if len(file.outputs) > 1:
        yield _ask("output_name", first, f"one of {', '.join(map(_toml, file.outputs))}.")
    yield from _size(file, "classifier")
    yield _labels(known.labels, source.count, "imagenet" if source.count == 1000 else "labels.txt")
    yield from _preprocessing(source)
    if source.values in ("distribution", "independent"):
        yield _setting("output", "probabilities", "The network ends in its own activation.")
    elif source.values == "logits" and source.count > 1:
        yield _example("output", "sigmoid", 'For several labels at once; or "features", for re-id.')
    else:
        yield _ask("output", "sigmoid", 'or "softmax", "probabilities" or "features".')
    yield _example("classes", ["person"], "The detector's classes that it applies to.")
    yield _example("region", [0, 0, 1, 0.3], "A part of the box: x1, y1, x2, y2 as fractions.")
    yield _example("margin", 0.1, "Widens the crop on each side.")
    yield _example("min_size", 24, "Skips a crop whose shorter side has fewer pixels.")
    yield _example("resize", "pad", 'Keeps the proportions. The default is "stretch".')
    yield _example("top_k", 3)
    yield _example("min_score", 0.5, "Below it there is no answer.")


def _preprocessing(source: Source) -> Iterator[str]:
    known = source.training
    if known.mean and known.std:
        yield _setting("mean", known.mean, "As in Ultralytics' training.")
        yield _setting("std", known.std)
    elif not source.takes_bytes:
        yield _ask("mean", [0.485, 0.456, 0.406], "as in training, for pixels scaled to 0-1.")
        yield _ask("std", [0.229, 0.224, 0.225], "likewise. These two examples are ImageNet's.")
    if not known.color_order:
        yield _ask("color_order", "rgb", 'or "bgr", if training used OpenCV\'s order.')
    if not known.interpolation:
        yield _ask("interpolation", "bilinear", 'or "bicubic"; OpenCV\'s resize is "linear".')


def _trial_size(file: Export, role: str) -> tuple[int, int]:
    height, width = (side or _TRIAL_SIDES[role] for side in file.size_hw or file.sides)
    return height, width


def _size(file: Export, role: str) -> Iterator[str]:
    if file.size_hw:
        yield _setting("size", file.size_hw, "Height and width.")
    else:
        yield _ask("size", _trial_size(file, role), "the height and width that it was trained at.")


def _model(file: Export, folder: Path) -> str:
    # Links in the folders are followed, as the system will follow them before a "..".
    path = os.path.relpath(file.path.parent.resolve() / file.path.name, folder.resolve())
    if any(unicodedata.category(each) == "Cs" for each in path):
        raise CloseupError(f"The path {path!a} is not UTF-8, which TOML needs. Rename the file.")
    # Otherwise it could pass for a catalogue name, a timm model or a home folder.
    is_plain = path.endswith(".onnx") and not path.lower().startswith(("~", "timm:"))
    return _setting("model", path if is_plain else f"./{path}")


def _labels(names: list[str] | None, classes: int, example: str) -> str:
    if names and len(names) == classes:
        listed = ", ".join(map(_toml, names[:4])) + (", ..." if classes > 4 else "")
        return f"# The file names its {classes} classes: {listed}"
    count = f"its {classes}" if classes else "its"
    return _ask("labels", example, f"{count} class names, as a list or a text, JSON or YAML file.")


def _name(path: Path, taken: set[str]) -> str:
    letters = unicodedata.normalize("NFKD", path.stem).encode("ascii", "ignore").decode().lower()
    stem = name = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")[:60] or "classifier"
    for number in range(2, len(taken) + 2):
        name = f"{stem}_{number}" if name in taken else name
    taken.add(name)
    return name


def _setting(key: str, value: object, comment: str = "") -> str:
    line = f"{key} = {_toml(value)}"
    return f"{line:<31}  # {comment}" if comment else line


def _example(key: str, value: object, comment: str = "") -> str:
    return _setting(f"# {key}", value, comment)


def _ask(key: str, value: object, question: str) -> str:
    return _example(key, value, f"{_OPEN} {question}")


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's, once all that can't be printed is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
