"""Makes an INT8 classifier from the crops that the cascade finds in the user's photos."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from closeup_runtime import boxes, dispatch, images
from closeup_runtime.errors import RequestError
from closeup_runtime.parameters import Options
from closeup_runtime.tensors import Array
from closeup_server.builder import pipelines
from closeup_server.builder.execution import Photos
from closeup_server.builder.pipelines import Pipeline
from closeup_server.builder.plan import Plan
from closeup_server.cores import usable_cores
from closeup_server.engines.dali import DaliPipeline
from closeup_server.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server.errors import BuildError
from closeup_server.graphs import int8
from closeup_server.graphs.graph import Graph, Network

# So that one crowd doesn't stand for the whole folder.
_MOST_CROPS_OF_A_PHOTO = 8
_ENOUGH_CROPS = 480
# Whole photos are held out, since two boxes in one photo often show the same thing.
_HOLD_OUT_EVERY = 3
_FEW_HELD_OUT = 30
_POOR_AGREEMENT = 0.9

log = logging.getLogger(__name__)


@dataclass
class Crops:
    """The classifier's inputs, each a batch of one."""

    calibrating: list[Array]
    held_out: list[Array]


def to_int8(plan: Plan, name: str, detector: Network, classifier: Network) -> Network:
    weights, photos = plan.classifiers[name].weights, plan.classifiers[name].execution.calibration
    assert photos is not None
    if not int8.is_fp32(classifier):
        raise BuildError(
            f'{weights} is already quantised or in FP16. Remove precision = "int8" from '
            f"classifiers.{name}, or give it the FP32 export."
        )
    log.info("Calibrating %s on the photos in %s", name, photos.folder)
    crops = split(_crops_by_photo(plan, name, detector, classifier, photos))
    if not crops.held_out:
        raise BuildError(
            f"classifiers.{name}.calibration: the detector finds objects in fewer than two of the "
            f"photos in {photos.folder}. Give it 100 or more, like those that will be served."
        )
    try:
        quantised = int8.quantise(classifier, crops.calibrating)
        before, after = (_logits(each, crops.held_out) for each in (classifier, quantised))
    except Exception as error:  # onnx and ONNX Runtime share no base class.
        raise BuildError(f"{weights} can't be quantised: {error}") from error
    _report(name, len(crops.calibrating), before, after)
    return quantised


def split(crops_by_photo: Iterator[list[Array]]) -> Crops:
    crops = Crops([], [])
    for number, found in enumerate(filter(None, crops_by_photo)):
        (crops.held_out if number % _HOLD_OUT_EVERY == 1 else crops.calibrating).extend(found)
        if len(crops.held_out) + len(crops.calibrating) >= _ENOUGH_CROPS:
            break
    return crops


def _crops_by_photo(
    plan: Plan, name: str, detector: Network, classifier: Network, photos: Photos
) -> Iterator[list[Array]]:
    """Runs the very pipelines and graph that will be served."""
    preprocess = _load(pipelines.preprocess(plan, detector))
    crop = _load(pipelines.crop(plan.classifiers[name], classifier, folds_normalisation=False))
    session = OnnxRuntimeSession(detector.model.SerializeToString(), usable_cores())
    outputs = list(session.outputs)
    options = Options(plan.detector.min_score, None, _MOST_CROPS_OF_A_PHOTO, {})

    for path in photos.paths:
        file = path.read_bytes()
        try:
            images.check_header(file)
            (image,), (tensor,), (placement,) = preprocess.run(
                {"ENCODED": [np.frombuffer(file, np.uint8)]}
            )
        except (RequestError, RuntimeError) as error:
            cause = error if isinstance(error, RequestError) else "it can't be decoded"
            log.warning("Calibration leaves out %s: %s", path, cause)
            continue
        results = session.run(outputs, {Graph.input: tensor[np.newaxis]})
        found = {key: batch[0] for key, batch in zip(outputs, results, strict=True)}
        detections, _ = dispatch.select({"IMAGE": image, "PLACEMENT": placement, **found}, options)
        margin = plan.classifiers[name].margin
        views = (boxes.cut(image, each.box_xyxy, margin) for each in detections)
        yield [np.stack(crop.run({"CROP": [np.ascontiguousarray(view)]})[0]) for view in views]


def _load(pipeline: Pipeline) -> DaliPipeline:
    with tempfile.TemporaryDirectory() as scratch:
        return DaliPipeline(pipeline.write(Path(scratch), "cpu"), max_batch_size=1, threads=1)


def _logits(network: Network, crops: list[Array]) -> Array:
    session = OnnxRuntimeSession(network.model.SerializeToString(), usable_cores())
    (name,), outputs = session.inputs, list(session.outputs)
    return np.concatenate([session.run(outputs, {name: crop})[0] for crop in crops])


def _report(name: str, calibrating: int, fp32_logits: Array, int8_logits: Array) -> None:
    agrees = fp32_logits.argmax(axis=1) == int8_logits.argmax(axis=1)
    top_scores = 1 / np.exp(fp32_logits - fp32_logits.max(axis=1, keepdims=True)).sum(axis=1)
    sure = agrees[top_scores >= 0.5]
    agreeing, total = agrees.sum(), len(agrees)
    log.info(
        "INT8 %s: calibrated on %d crops. Top-1 agreement with FP32 on %d others: %.0f%%; "
        "where FP32's score is 0.5 or more, %d of %d.",
        *(name, calibrating, total, 100 * agreeing / total, sure.sum(), len(sure)),
    )
    if agreeing < _POOR_AGREEMENT * total:
        log.warning(
            "INT8 %s agrees with FP32 on only %d of %d crops, which is poor. Check its accuracy "
            "on your own labels before you rely on it.",
            *(name, agreeing, total),
        )
    if total < _FEW_HELD_OUT:
        log.warning("INT8 %s was checked on only %d crops. Calibrate on more photos.", name, total)
