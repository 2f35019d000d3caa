"""`closeup index`."""

import logging
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from closeup import CloseupError, printable
from closeup_cli import flags, parameter_flags, server_flags, terminal
from closeup_cli.values import filled, rate
from closeup_cli.verb import Verb

if TYPE_CHECKING:
    from closeup.search import IndexJob

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    meaning = "a photo, a video, a folder, a pattern, or - for a list of paths on standard input"
    flag("paths", nargs="+", metavar="PATH", help=meaning)
    flag("--out", required=True, metavar="DIR", help="the index to make, or to bring up to date")
    meaning = "a model, or a classifier of the cascade that gives features; default siglip-base"
    flag("--features", type=filled, metavar="NAME", help=meaning)
    flag("--fps", type=rate, metavar="N", help="track at most N frames a second; default all")
    flag("--prune", action="store_true", help="also drop the files of missing or empty folders")

    parameter_flags.add(parser)
    server_flags.add_for_photos(parser)


def _job(args: Namespace) -> "IndexJob":
    from closeup.search import IndexJob

    return IndexJob(**flags.arguments_of(IndexJob, args))


def _run(args: Namespace) -> int:
    job = _job(args)
    try:
        with terminal.progress_bars() as on_progress:
            summary = job.run(
                server_flags.server(args),
                on_failure=lambda file, cause: log.error("%s", printable(f"{file}: {cause}")),
                on_progress=on_progress,
                **parameter_flags.given(args),
            )
    except (KeyboardInterrupt, CloseupError):
        if job.summary.indexed or job.summary.reused:
            log.warning("%s is unfinished. To go on, run this command again.", job.out)
            log.info("%s", job.summary)
        raise
    log.info("%s", summary)
    return 0 if summary.ok else 1


VERB = Verb(
    summary="store the objects of photos and videos, to search them later",
    examples=[
        "index photos/ clips/ --out library",
        "index photos/ --out library --classes dog --features dinov2-small",
        "index scans/ --out library --detector none",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[server_flags.check, _job],
)
