"""`closeup predict`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from closeup import CloseupError, printable
from closeup_cli import flags, parameter_flags, server_flags, terminal
from closeup_cli.verb import Verb

if TYPE_CHECKING:
    from closeup.photos import PhotoJob

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    meaning = "a photo, a folder, a pattern, or - for a photo or a list of paths on standard input"
    parser.add_argument("paths", nargs="+", metavar="PATH", help=meaning)
    results = parser.add_argument_group("results")
    flag, form = results.add_argument, results.add_mutually_exclusive_group().add_argument
    form("--format", choices=("table", "jsonl", "csv", "coco"), help="default by --out, or table")
    form("--json", dest="format", action="store_const", const="jsonl", help="--format jsonl")
    flag("--out", type=Path, metavar="FILE", help="write them there, not to standard output")
    flag("--resume", action="store_true", help="go on with --out or --dataset after a stop")
    flags.add_report(results)

    flag = parser.add_argument_group("pictures").add_argument
    flag("--draw", type=Path, metavar="DIR", help="write annotated pictures there")
    flag("--font", type=Path, metavar="FILE", help="for their labels")
    flag("--crops", type=Path, metavar="DIR", help="write the objects there, a folder a label")
    flag("--crops-by", metavar="NAME", help="by this classifier's label, not the detector's")
    flag("--transparent", action="store_true", help="as PNG, with only each object's mask showing")
    flag("--blur", type=Path, metavar="DIR", help="copy the photos there, with the objects hidden")
    flag("--sort", type=Path, metavar="DIR", help="copy the photos there, a folder a label")
    meaning = "a classifier, or detector; default: the first classifier"
    flag("--sort-by", metavar="NAME", help=meaning)
    flag("--link", action="store_true", help="make --sort link to the photos, not copy them")

    flag = parser.add_argument_group("a training set").add_argument
    flag("--dataset", type=Path, metavar="DIR", help="add the photos and their labels there")
    flag("--dataset-format", choices=("yolo", "coco", "label-studio"), help="default: yolo")
    flag("--dataset-by", metavar="NAME", help="take this classifier's labels, or this part's")

    parameter_flags.add(parser)
    server_flags.add_for_photos(parser)


def _job(args: Namespace) -> "PhotoJob":
    from closeup.photos import PhotoJob

    return PhotoJob(**flags.arguments_of(PhotoJob, args))


def _run(args: Namespace) -> int:
    job = _job(args)
    try:
        with terminal.progress_bars() as on_progress:
            summary = job.run(
                server_flags.server(args),
                on_text=terminal.write,
                on_failure=lambda photo, cause: log.error("%s: %s", printable(str(photo)), cause),
                on_progress=on_progress,
                **parameter_flags.given(args),
            )
    except (KeyboardInterrupt, CloseupError):
        if job.summary.can_resume:
            place = job.out or job.dataset
            log.warning("%s is unfinished. To go on, run this command with --resume.", place)
            log.info("%s", job.summary)
        raise
    if summary.advice:
        log.info("%s", summary.advice)
    places = {"results": job.out, "pictures": job.draw, "crops": job.crops}
    for what, place in (places | {"sorted photos": job.sort, "blurred photos": job.blur}).items():
        if place and place.exists():
            log.info("The %s are in %s", what, place)
    if summary.files > 1 or not summary.done:
        log.info("%s", summary)
    return 0 if summary.ok else 1


VERB = Verb(
    summary="find and classify the objects in photos",
    examples=[
        "predict photo.jpg --draw out/",
        "predict photos/ --out results.csv --resume",
        "predict photos/ --report report.html",
        "predict 'photos/**/*.jpg' --classes person --crops people/",
        "predict photos/ --find 'traffic cone,license plate'",
        "predict photos/ --find 'traffic cone' --dataset cones/",
        "predict photos/ --detector yunet --blur hidden/",
        "predict photos/ --examples birds/ --classes bird",
        "predict photos/ --url grpc://localhost:8001 --json | jq .file",
        "predict - < photo.jpg",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[server_flags.check, _job],
)
