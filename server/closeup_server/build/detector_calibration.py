"""Makes an INT8 detector from what the cascade shows it in the user's photos."""

import logging
from pathlib import Path

import numpy as np

from closeup_runtime import rows
from closeup_runtime.cascade import merging, windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.settings import Selection
from closeup_runtime.tensors import Array
from closeup_server.build import local_cascade, samples, served_graphs
from closeup_server.files.photo_files import spread
from closeup_server.graphs import int8
from closeup_server.graphs.graph import Network
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan

# So that the tiles of one photo don't stand for the whole folder.
_MOST_INPUTS_OF_A_PHOTO = 4
# At 640x640 these take half a gigabyte.
_ENOUGH_INPUTS = 96
_SLOTS = 100
_POOR_AGREEMENT = 0.85

log = logging.getLogger(__name__)


def to_int8(plan: Plan, stage: str) -> Network:
    own = plan.detectors[stage]
    assert own.execution.calibration is not None
    network = samples.quantisable(own.table, own.source.load())
    cascade = local_cascade.LocalCascade(plan, stage or None)

    def inputs_of(path: Path) -> list[Array]:
        photo, _ = cascade.read(path.read_bytes())
        return spread(cascade.search(photo).inputs, _MOST_INPUTS_OF_A_PHOTO)

    inputs = samples.collect(own.table, own.execution.calibration, inputs_of, _ENOUGH_INPUTS)
    with samples.quantising(own.table):
        quantised = int8.quantise_detector(network, inputs.calibrating)
        before, after = (_objects(own, each, inputs.held_out) for each in (network, quantised))
    _report(own.table, len(inputs.calibrating), before, after)
    return quantised


def _objects(plan: DetectorPlan, network: Network, inputs: list[Array]) -> list[Array]:
    """For each input, the box, the score and the class of its objects."""
    run = local_cascade.to_rows(plan, served_graphs.detector(plan, False, _SLOTS, network))
    whole, selection = windows.all_of(network.size_hw), Selection(plan.min_score, {}, None, _SLOTS)
    window, tables = windows.onto(whole, plan.fitting(None)), []
    for each in inputs:
        ((found, _),) = boxes.read(run(each), window, whole, [selection], plan.reader)
        tables.append(np.reshape([(*x.box_xyxy, x.score, x.class_id) for x in found], (-1, 6)))
    return tables


def _report(table: str, calibrating: int, fp32: list[Array], quantised: list[Array]) -> None:
    same = 0
    for plain, other in zip(fp32, quantised, strict=True):
        twins = merging.same_boxes(plain[:, rows.BOX], other[:, rows.BOX])
        twins &= plain[:, rows.CLASS_ID, np.newaxis] == other[:, rows.CLASS_ID]
        same += twins.any(axis=1).sum()
    before, after = (sum(map(len, each)) for each in (fp32, quantised))
    is_good = before and same >= _POOR_AGREEMENT * max(before, after)
    log.log(
        logging.INFO if is_good else logging.WARNING,
        "INT8 %s: calibrated on %d pictures. In %d others it finds %d objects, "
        "among them %d of FP32's %d.%s",
        *(table, calibrating, len(fp32), after, same, before),
        "" if is_good else " Check it with `closeup eval` before you rely on it.",
    )
