"""`closeup check`."""

import logging
from argparse import ArgumentParser, Namespace

from closeup_cli import flags, terminal
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flags.add_photos(parser)
    flags.add_url(parser)
    flags.add_out(parser, "closeup-check", "the sheets of crops")
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    from closeup.accuracy import check_cascade

    report = terminal.run_job(check_cascade, args)
    for name, path in report.sheets.items():
        log.info("The crops as %s saw them are in %s", name, path)
    print(report)
    return 0 if report.ok else 1


VERB = Verb(
    summary="compare the served cascade with a plain loop, stage by stage",
    examples=["check photos/ --config closeup.toml"],
    add_flags=_add_flags,
    run=_run,
)
