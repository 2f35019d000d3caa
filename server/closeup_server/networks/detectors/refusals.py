"""Why a file can't be read as a detector: the cause that was seen, and the key that serves it."""

import numpy as np
from onnx import numpy_helper

from closeup_runtime.tensors import Tensors
from closeup_server.errors import BuildError
from closeup_server.networks.detectors import signs
from closeup_server.networks.detectors.families import FAMILIES
from closeup_server.networks.detectors.family import Trial
from closeup_server.networks.exports import edits
from closeup_server.networks.exports.export import Export

_RAW_MAPS = "Those are raw feature maps, which still need their grid or anchors."
# With a coarser step, the usual thresholds and the order of the boxes lose their meaning.
_COARSEST_SCORE_STEP = 0.2


def check_task(table: str, export: Export) -> None:
    task = export.metadata.task
    if task not in (None, "detect", "pose", "segment", "obb"):
        kind = "a classifier" if task == "classify" else f"a model for the task {task!r}"
        raise BuildError(f"{export.path} is {kind}. [{table}] needs an export for detection.")


def check_quantisation(export: Export, output: str) -> None:
    """For an output that holds both boxes and scores."""
    last = edits.last_node(export.model, output, passing=edits.RESHAPING)
    if last is None or last.op_type != "DequantizeLinear":
        return
    scale = edits.constants_of(export.model).get(last.input[1])
    step = 0 if scale is None else float(numpy_helper.to_array(scale).min())
    if step > _COARSEST_SCORE_STEP:
        raise BuildError(
            f"{export.path} is quantised so that its boxes and scores share one scale: a score "
            f"can only be 0, {step:.3g} or a multiple of that. Quantise it again, and leave the "
            "nodes after its last convolutions in floats (nodes_to_exclude in ONNX Runtime)."
        )


def of_outputs(table: str, export: Export, outputs: Tensors) -> BuildError:
    """For several outputs that don't join."""
    cause = "Closeup finds no output of boxes with one of scores beside it."
    if all(each.squeeze().ndim > 2 for each in outputs.values()):
        cause = _RAW_MAPS
    return _refusal(table, f"{export.path} has the outputs {export.listed_outputs()}", cause)


def of_values(table: str, gives: str, export: Export, trial: Trial) -> BuildError:
    """For an output that no family reads."""
    return _refusal(table, gives, _cause(table, export, trial))


def _cause(table: str, export: Export, trial: Trial) -> str:
    rows = trial.output
    if rows.ndim > 2:
        return _RAW_MAPS
    if rows.ndim < 2 or min(rows.shape) < 5:
        return "That is too few values for boxes with scores. Is it a classifier?"
    if export.side_inputs:
        names = ", ".join(repr(each.name) for each in export.side_inputs)
        return f"Only a DETR is known to take the further input {names}."
    if trial.points:
        return f"Its columns don't hold {trial.points} points. Is {table}.points right?"
    rows = rows.T if not trial.widths and len(rows) < rows.shape[1] else rows
    boxes, values = rows[:, :4], rows[:, 4:]
    scores = signs.leading_scores(values)
    if (boxes < 0).mean() > 0.1:
        return "Its boxes look like offsets from anchors, which the file doesn't hold."
    if not scores and np.median(values[:, 0]) < 0:
        return "Its scores look like logits, with no sigmoid or softmax after them."
    if 0 < scores < values.shape[1] and (values.shape[1] > 2 or not signs.are_whole(values[:, 1])):
        return (
            f"Each box has {values.shape[1] - scores} extra columns that are no scores. "
            f"If they are landmarks, set {table}.points to their number."
        )
    if trial.widths and scores and not signs.are_corners(boxes):
        return "Its boxes are no corners: they may be centres and sizes."
    return "No family has that shape with those values."


def _refusal(table: str, gives: str, cause: str) -> BuildError:
    layouts = "".join(f"\n  {each.name:<12}{each.layout}" for each in FAMILIES)
    return BuildError(
        f"{gives}. Closeup can't read that as boxes. {cause} For any other head, write a decode "
        f"function and set {table}.decoder to its file, as docs/detectors.md shows. "
        f"These layouts need none:{layouts}"
    )
