"""Measures the detector's mAP with pycocotools."""

import io
import logging
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, cast

from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from closeup import Client, CloseupError, Result, printable
from closeup._jobs import sending
from closeup._progress import OnProgress
from closeup.accuracy.evaluation import labelled_masks
from closeup.accuracy.evaluation.reports import DetectorReport, MaskFigures
from closeup.accuracy.truth import classes, coco, yolo
from closeup.accuracy.truth.boxes import Box, BoxFiles, Truth
from closeup_runtime.settings import LOWEST_SCORE
from closeup_runtime.tensors import Array
from closeup_server.networks.exports import adapt
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan

# mAP is the area under the whole curve, so it needs the weak boxes too.
PARAMETERS: dict[str, Any] = {"min_score": LOWEST_SCORE, "classifiers": []}
_SUMMARY = ("mAP", "AP50", "AP75", "mAP small", "mAP medium", "mAP large")
# COCO's measure counts this many boxes of each class in a photo.
_BOXES_COUNTED = 100

log = logging.getLogger(__name__)


def read_truth(plan: Plan, photos: Path, files: BoxFiles) -> Truth:
    labels = _detector(plan).labels
    if files.yolo:
        truth = yolo.read(files.yolo, files.yolo_names, photos, labels)
    else:
        truth = coco.read(cast(Path, files.coco), photos)
    served = {labels[each] for each in _detector(plan).class_ids or range(len(labels))}
    return classes.matched(truth, labels, served)


def evaluate(plan: Plan, client: Client, truth: Truth, on_progress: OnProgress) -> DetectorReport:
    has_masks = any(box.mask for boxes in truth.boxes.values() for box in boxes)
    with_masks = has_masks and client.describe().masks
    results = _detect(plan, client, truth, with_masks, on_progress)
    labelled = _in_pixels(truth, results)
    counts = Counter(box.label for each in labelled.values() for box in each if not box.is_crowd)
    summary, by_class = _measure(plan, labelled, results)
    crowds = sum(map(len, labelled.values())) - counts.total()
    truth.left_out.add(crowds, "box", "marked iscrowd, where nothing counts as right or wrong")
    if _is_crowded(labelled):
        log.warning(
            "A photo has more boxes of one class than the %d that COCO's measure counts, "
            "so this mAP counts every box that was found.",
            _BOXES_COUNTED,
        )
    if (fullest := max(map(len, labelled.values()))) > plan.limits.objects >= _BOXES_COUNTED:
        message = "A photo has %d boxes, but limits.objects is %d, which lowers the mAP."
        log.warning(message, fullest, plan.limits.objects)
    build, is_whole = next(iter(results.values())).build, len(labelled) == len(truth.boxes)
    photos = len(labelled), len(truth.unlabelled & labelled.keys())
    masks = _measure_masks(plan, labelled, results) if with_masks else None
    return DetectorReport(
        build, *photos, counts, summary, by_class, truth.left_out, is_whole, masks
    )


def mean_ap(plan: Plan, truth: Truth, results: dict[Path, Result]) -> float:
    """The mAP of the photos that have a result."""
    summary, _ = _measure(plan, _in_pixels(truth, results), results)
    return summary["mAP"] or 0


def _detector(plan: Plan) -> DetectorPlan:
    return plan.detector_for("Measuring boxes")


def _detect(
    plan: Plan, client: Client, truth: Truth, with_masks: bool, on_progress: OnProgress
) -> dict[Path, Result]:
    source = _detector(plan).source
    if (cascade := client.describe()).labels != _detector(plan).labels:
        raise CloseupError("The detector at --url has other labels. Pass its own --config.")
    if not source.family.needs_nms and adapt.has_nms(source.load()):
        log.warning(
            "%s drops the boxes below the score that it was exported with, which lowers its mAP.",
            source.weights,
        )
    if plan.limits.objects < _BOXES_COUNTED:
        log.warning("limits.objects is below %d, which may lower the mAP.", _BOXES_COUNTED)
    parameters = PARAMETERS | ({"masks": with_masks} if cascade.has_masks else {})
    sent = sending.send(client, list(truth.boxes), Path, on_progress, **parameters)
    results = dict(sending.accepted(sent))
    if not results:
        raise CloseupError("None of these photos can be read.")
    truth.left_out.add(len(truth.boxes) - len(results), "photo", "that can't be read")
    return results


def _in_pixels(truth: Truth, results: dict[Path, Result]) -> dict[Path, list[Box]]:
    """Each photo's boxes in its own pixels."""
    labelled = {}
    for photo, result in results.items():
        try:
            boxes = truth.in_pixels(photo, result.width, result.height)
        except ValueError as error:
            sending.leave_out(photo, error)
            truth.left_out.add(1, "photo", "whose labels are for another size")
            continue
        labelled[photo] = list(dict.fromkeys(boxes))
        truth.left_out.add(len(boxes) - len(labelled[photo]), "box", "listed a second time")
    if not labelled:
        raise CloseupError("None of these photos has the size that its labels are for.")
    return labelled


def _measure_masks(
    plan: Plan, truth: dict[Path, list[Box]], results: dict[Path, Result]
) -> MaskFigures | None:
    """None unless each labelled box has a mask, since a right mask would else count as wrong."""
    masks = {}
    for photo, boxes in truth.items():
        size_hw = results[photo].height, results[photo].width
        masks[photo] = [labelled_masks.encoded(box.mask, *size_hw) for box in boxes]
    if lacking := [photo for photo, own in masks.items() for each in own if not each]:
        log.warning(
            "Only boxes are measured, since %d of the labelled ones have no mask that can be read, "
            "as in %s.",
            *(len(lacking), printable(str(lacking[0]))),
        )
        return None
    return MaskFigures(*_measure(plan, truth, results, masks))


def _measure(
    plan: Plan,
    truth: dict[Path, list[Box]],
    results: dict[Path, Result],
    masks: dict[Path, list[Any]] | None = None,
) -> tuple[dict[str, float | None], dict[str, float]]:
    """Computes the summary, and the AP of each class that has a labelled box.

    With the labelled boxes' `masks`, it compares masks in place of boxes.
    """
    present = {box.label for boxes in truth.values() for box in boxes if not box.is_crowd}
    names = [name for name in dict.fromkeys(_detector(plan).labels) if name in present]
    if not names:
        raise CloseupError(classes.NO_BOXES)
    ids = {name: number for number, name in enumerate(names)}
    labelled, found = [], []
    for image_id, (photo, boxes) in enumerate(truth.items()):
        own_masks = masks[photo] if masks else [None] * len(boxes)
        labelled += [_record(image_id, ids, *each) for each in zip(boxes, own_masks, strict=True)]
        # The whole photo that `if_empty` gives is no detection.
        for each in (x for x in results[photo].objects if x.class_id >= 0):
            x1, y1, x2, y2 = each.box
            box = Box(each.label, (x1, y1, x2 - x1, y2 - y1))
            mask = each.mask.to_dict() if masks and each.mask else None
            found.append({**_record(image_id, ids, box, mask), "score": each.score})

    with redirect_stdout(io.StringIO()):
        sets = (
            _coco(records, [results[x] for x in truth], len(names)) for records in (labelled, found)
        )
        evaluation = COCOeval(*sets, iouType="segm" if masks else "bbox")
        evaluation.params.maxDets = [max(len(found), 1) if _is_crowded(truth) else _BOXES_COUNTED]
        evaluation.evaluate()
        evaluation.accumulate()
    # By overlap from 0.5 on, recall, class and size. Its own summary is only for 100 boxes.
    precision: Array = evaluation.eval["precision"][..., 0]
    any_size, *by_size = precision.transpose(3, 0, 1, 2)
    summary = map(_percent, (any_size, any_size[0], any_size[5], *by_size))
    by_class = dict(zip(names, (100 * any_size.mean(axis=(0, 1))).tolist(), strict=True))
    return dict(zip(_SUMMARY, summary, strict=True)), by_class


def _is_crowded(truth: dict[Path, list[Box]]) -> bool:
    """Whether a photo has so many boxes that a perfect detector scores low by COCO's measure."""
    counts = Counter((photo, box.label) for photo, boxes in truth.items() for box in boxes)
    return max(counts.values()) > _BOXES_COUNTED


def _percent(precision: Array) -> float | None:
    """The mean precision, without the -1 that stands where there is no labelled box."""
    known = precision[precision >= 0]
    return 100 * float(known.mean()) if known.size else None


def _record(image_id: int, ids: dict[str, int], box: Box, mask: Any) -> dict[str, Any]:
    return {
        "image_id": image_id,
        "category_id": ids.get(box.label, -1),
        "bbox": list(box.xywh),
        "area": box.area or (float(rle.area(mask)) if mask else box.xywh[2] * box.xywh[3]),
        "segmentation": mask,
        "iscrowd": int(box.is_crowd),
    }


def _coco(records: list[dict[str, Any]], photos: list[Result], categories: int) -> Any:
    indexed = COCO()
    indexed.dataset = {
        "images": [{"id": n, "height": x.height, "width": x.width} for n, x in enumerate(photos)],
        "categories": [{"id": each} for each in range(categories)],
        # From 1, because the evaluator takes an id of 0 for "not matched".
        "annotations": [{**each, "id": number} for number, each in enumerate(records, start=1)],
    }
    indexed.createIndex()
    return indexed
