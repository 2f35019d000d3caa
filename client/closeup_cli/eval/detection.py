"""The detector's mAP, by pycocotools."""

import io
import json
import logging
import operator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from closeup import Client, CloseupError, Result
from closeup._text import align
from closeup_cli import sending
from closeup_cli.eval.truth import Box, Truth
from closeup_runtime.settings import LOWEST_SCORE
from closeup_runtime.tensors import Array
from closeup_server.networks.exports import adapt
from closeup_server.plan.cascade_plan import Plan

_SUMMARY = ("mAP", "AP50", "AP75", "mAP small", "mAP medium", "mAP large")

log = logging.getLogger(__name__)


def evaluate(plan: Plan, url: str, truth: Truth, out: Path) -> int:
    """Returns the exit status, which is 1 if a photo was left out."""
    source = plan.detector_for("eval").source
    if not source.family.needs_nms and adapt.has_nms(source.load()):
        log.warning(
            "%s drops the boxes below the score that it was exported with, which lowers its mAP.",
            source.weights,
        )
    with Client(url, model=plan.name) as client:
        # mAP is the area under the whole curve, so it needs the weak boxes too.
        sent = sending.send(client, list(truth.boxes), min_score=LOWEST_SCORE, classifiers=[])
        results = dict(sending.accepted(sent))
    if not results:
        raise CloseupError("None of these photos can be read.")

    labels = plan.detector_for("eval").labels
    served = {labels[each] for each in plan.detector_for("eval").class_ids or range(len(labels))}
    labelled = {box.label for path in results for box in truth.boxes[path] if not box.is_crowd}
    names = [name for name in dict.fromkeys(labels) if name in served & labelled]
    if not names:
        raise CloseupError(
            "These photos have no labelled box of a class that the detector reports."
        )

    figures = _measure(truth, results, names)
    report = {"format": 1, "build": next(iter(results.values())).build, "photos": len(results)}
    out.mkdir(parents=True, exist_ok=True)
    (out / "detector.json").write_text(json.dumps({**report, **figures}, indent=2) + "\n")

    rows = [[name, f"{value:.1f}"] for name, value in figures["classes"].items()]
    summary = [[key, f"{figures[key]:.1f}"] for key in _SUMMARY if figures[key] is not None]
    print(*align([["class", "AP"], *rows]), "", f"{len(results)} photos", *align(summary), sep="\n")
    return int(len(results) < len(truth.boxes))


def _measure(truth: Truth, results: dict[Path, Result], names: list[str]) -> dict[str, Any]:
    ids = {name: number for number, name in enumerate(names)}
    labelled, found = [], []
    for image_id, (path, result) in enumerate(results.items()):
        across, down = truth.scale(path, result.width, result.height)
        for box in truth.boxes[path]:
            xywh = tuple(map(operator.mul, box.xywh, (across, down) * 2))
            area = box.area and box.area * across * down
            labelled.append(_record(image_id, ids, replace(box, xywh=xywh, area=area)))
        for each in result.objects:
            x1, y1, x2, y2 = each.box
            box = Box(each.label, (x1, y1, x2 - x1, y2 - y1))
            found.append({**_record(image_id, ids, box), "score": each.score})

    with redirect_stdout(io.StringIO()):
        sets = (_coco(records, len(results), len(names)) for records in (labelled, found))
        evaluation = COCOeval(*sets, iouType="bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    # Over all overlaps and recalls, for objects of any size, with up to 100 boxes a photo.
    precision: Array = evaluation.eval["precision"][..., 0, -1]
    summary = (100 * each if each >= 0 else None for each in evaluation.stats)
    by_class = dict(zip(names, 100 * precision.mean(axis=(0, 1)), strict=True))
    return {**dict(zip(_SUMMARY, summary, strict=False)), "classes": by_class}


def _record(image_id: int, ids: dict[str, int], box: Box) -> dict[str, Any]:
    return {
        "image_id": image_id,
        "category_id": ids.get(box.label, -1),
        "bbox": list(box.xywh),
        "area": box.area or box.xywh[2] * box.xywh[3],
        "iscrowd": int(box.is_crowd),
    }


def _coco(records: list[dict[str, Any]], photos: int, classes: int) -> Any:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": each} for each in range(photos)],
        "categories": [{"id": each} for each in range(classes)],
        # From 1, because the evaluator takes an id of 0 for "not matched".
        "annotations": [{**each, "id": number} for number, each in enumerate(records, start=1)],
    }
    coco.createIndex()
    return coco
