"""`closeup tune`."""

import logging
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup import Progress
from closeup_cli import flags, terminal, truth_flags
from closeup_cli.values import percent
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("photos", type=Path, metavar="FOLDER", help="photos like those that you will serve")
    flag("--out", type=Path, required=True, metavar="FILE", help="for the tuned closeup.toml")
    meaning = "how much of its FP32 answers a network may lose; default 3, or by labels 1.5"
    flag("--tolerance", type=percent, metavar="PERCENT", help=meaning)
    truth_flags.add(parser, required=False)
    flags.add_config(parser)


def _log_trial(progress: Progress) -> None:
    if progress.note:
        log.info("Tried %s for %s", progress.note, progress.task)


def _run(args: Namespace) -> int:
    from closeup.tuning import tune_cascade

    with terminal.progress_bars() as bars:
        on_progress = bars if sys.stderr.isatty() else _log_trial
        report = tune_cascade(**flags.arguments_of(tune_cascade, args), on_progress=on_progress)
    print(report, flush=True)
    log.info("The configuration is in %s", report.config)
    log.info("The plot is in %s", report.plot)
    return 0 if report.ok else 1


VERB = Verb(
    summary="find the fastest settings for this CPU that keep the answers",
    examples=["tune photos/ --config closeup.toml --out tuned.toml"],
    add_flags=_add_flags,
    run=_run,
    checks=[truth_flags.check],
)
