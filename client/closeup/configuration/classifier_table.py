"""Writes a table [classifiers.NAME]."""

from pathlib import Path

from closeup.configuration.commented import CommentedTable, written
from closeup.configuration.network_file import NetworkFile
from closeup_server.networks import catalogue
from closeup_server.networks.classifiers import onnx_file, text
from closeup_server.networks.classifiers.source import Source
from closeup_server.networks.exports.export import Dims

_USUAL_SIZES = [(side, side) for side in (224, 256, 384, 320, 192)]
_USUAL_SIZES_FOR_TEXT = [(48, 320), (32, 320), (64, 256)]
_IMAGENET = "ImageNet", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_PADDLE_OCR = "PaddleOCR", 0.5, 0.5


def make(model: str, name: str, folder: Path) -> CommentedTable:
    table = CommentedTable()
    known = "" if Path(model).is_file() else model.lower()
    if known in catalogue.CLASSIFIERS or known.startswith(("timm:", "hf:")):
        table.set("model", model, "Its labels and preprocessing come with it.")
    elif known in catalogue.TRANSFORMERS:
        table.set("model", known, "It has no classes of its own: see docs/own-classes.md.")
        if known.startswith("siglip"):
            table.ask("names", ["red car", "white car"], "your classes, in words.")
        else:
            table.ask("examples", "examples/", "a folder of pictures for each class.")
    else:
        _describe_file(table, NetworkFile.read(Path(model), "classifier", folder), name)
    table.example("classes", ["person"], "The detector's classes that it applies to.")
    table.example("region", [0, 0, 1, 0.3], "A part of the box: x1, y1, x2, y2 as fractions.")
    table.example("margin", 0.1, "Widens the crop on each side.")
    table.example("min_size", 24, "Skips a crop whose shorter side has fewer pixels.")
    table.example("resize", "pad", "Keeps the proportions. By default, only text keeps them.")
    table.example("top_k", 3)
    table.example("min_score", 0.5, "Below it there is no answer.")
    return table


def _describe_file(table: CommentedTable, file: NetworkFile, name: str) -> None:
    outputs = file.export.outputs
    # Of several outputs, one that is no vector can't be meant.
    output = next((x for x, dims in outputs.items() if len(dims) == 2), next(iter(outputs)))
    reads_text = _has_steps(outputs[output])
    describe = text.describe if reads_text else onnx_file.describe
    source = file.load(
        lambda size: describe(name, file.export, size, output),
        _USUAL_SIZES_FOR_TEXT if reads_text else _USUAL_SIZES,
    )
    file.check_classes(source.count)

    file.add_model(table)
    if len(outputs) > 1:
        table.ask("output_name", output, f"one of {', '.join(map(written, outputs))}.")
    file.add_size(table, source.size_hw)
    if not reads_text:
        file.add_labels(table, source.count, "imagenet" if source.count == 1000 else "labels.txt")
    elif not source.training.labels:
        question = f"its {source.count - 1} characters besides the blank."
        table.ask("labels", "characters.txt", question)
    _preprocessing(table, file, source, reads_text)
    if reads_text:
        table.guess("output", "text", "it gives scores for each step along a line. Is that text?")
    elif source.values in ("distribution", "independent"):
        table.set("output", "probabilities", "The network ends in its own activation.")
    elif source.values == "logits" and source.count > 1:
        table.example("output", "sigmoid", 'For several labels at once; or "features", for re-id.')
    else:
        table.ask("output", "sigmoid", 'or "softmax", "probabilities" or "features".')


def _has_steps(dims: Dims) -> bool:
    """Whether an output is [batch, steps, characters], or has a fixed number of steps first."""
    return len(dims) == 3 and dims[2] != 1 and (dims[1] != 1 or dims[0] not in (1, None))


def _preprocessing(
    table: CommentedTable, file: NetworkFile, source: Source, reads_text: bool
) -> None:
    known = source.training
    if known.mean and known.std:
        table.set("mean", known.mean, "As in Ultralytics' training.")
        table.set("std", known.std)
    elif file.saved_preprocessing:
        table.set_all(file.saved_preprocessing, f"From {file.saved.origin}.")
    else:
        if not source.takes_bytes:
            whose, mean, std = _PADDLE_OCR if reads_text else _IMAGENET
            table.ask("mean", mean, "as in training, for pixels scaled to 0-1.")
            table.ask("std", std, f"likewise. These two examples are {whose}'s.")
        if reads_text and not known.color_order:
            table.ask("color_order", "bgr", 'as for PaddleOCR; or "rgb".')
        elif not known.color_order:
            table.ask("color_order", "rgb", 'or "bgr", if training used OpenCV\'s order.')
    if known.interpolation:
        return
    if file.saved.interpolation:
        table.set("interpolation", file.saved.interpolation)
    else:
        table.ask("interpolation", "bilinear", 'or "bicubic"; OpenCV\'s resize is "linear".')
