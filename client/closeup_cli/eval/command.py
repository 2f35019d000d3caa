"""What `closeup eval` does. Labels are read first, so a mistake shows before any server starts."""

import logging
from functools import partial
from pathlib import Path

from closeup import CloseupError
from closeup_cli.eval import classification, detection, truth
from closeup_server import local

log = logging.getLogger(__name__)


def evaluate(
    photos: Path,
    config_file: Path | None,
    url: str | None,
    out: Path,
    *,
    coco: Path | None,
    yolo: Path | None,
    classifier: str | None,
) -> int:
    if not photos.is_dir():
        raise CloseupError(f"There is no folder {photos}.")
    plan = local.local_plan(config_file)
    if coco:
        measure = partial(
            detection.evaluate, truth=truth.from_coco(coco, photos, plan.detector.labels)
        )
    elif yolo:
        measure = partial(
            detection.evaluate, truth=truth.from_yolo(yolo, photos, plan.detector.labels)
        )
    else:
        name, labels = classification.choose(plan, classifier or "")
        classes = classification.true_classes(photos, labels)
        measure = partial(classification.evaluate, name=name, truth=classes)
    with local.serving(plan, url) as address:
        status = measure(plan, address, out=out)
    log.info("The figures are in %s", out)
    return status
