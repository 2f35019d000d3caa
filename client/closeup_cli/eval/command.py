"""What `closeup eval` does. Labels are read first, so a mistake shows before any server starts."""

import logging
from argparse import Namespace
from functools import partial

from closeup import CloseupError
from closeup_cli import server
from closeup_cli.eval import classification, detection, truth
from closeup_server import local

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    photos, url = args.photos, server.plain_grpc(args.url)
    if not photos.is_dir():
        raise CloseupError(f"There is no folder {photos}.")
    plan = local.local_plan(args.config)
    if args.coco:
        measure = partial(
            detection.evaluate,
            truth=truth.from_coco(args.coco, photos, plan.detector_for("eval").labels),
        )
    elif args.yolo:
        measure = partial(
            detection.evaluate,
            truth=truth.from_yolo(args.yolo, photos, plan.detector_for("eval").labels),
        )
    else:
        name, labels = classification.choose(plan, args.classifier or "")
        classes = classification.true_classes(photos, labels)
        measure = partial(classification.evaluate, name=name, truth=classes)
    with server.serving(plan, url) as address:
        status = measure(plan, address, out=args.out)
    log.info("The figures are in %s", args.out)
    return status
