"""`closeup eval`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from closeup_cli import flags, terminal, truth_flags
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, metavar="FOLDER", help="the labelled photos")
    truth_flags.add(parser, required=True)
    flags.add_url(parser)
    flags.add_out(parser, "closeup-eval", "the figures and the confusion matrix")
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    from closeup.accuracy import evaluate_classifier, evaluate_detector

    job: Any = evaluate_detector if args.classifier is None else evaluate_classifier
    report = terminal.run_job(job, args)
    print(report)
    log.info("The figures are in %s", args.out)
    return 0 if report.ok else 1


VERB = Verb(
    summary="measure a detector's mAP or a classifier's accuracy",
    examples=["eval photos/ --coco instances.json", "eval crops/ --classifier"],
    add_flags=_add_flags,
    run=_run,
    checks=[truth_flags.check],
)
