"""`closeup watch`."""

import json
import logging
import signal
import threading
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from closeup import printable
from closeup_cli import flags, server_flags, terminal
from closeup_cli.values import port
from closeup_cli.verb import Verb

if TYPE_CHECKING:
    from closeup.watch import WatchJob

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("site", type=Path, metavar="SITE.toml", help="the cameras and the alerts")
    flag = parser.add_argument_group("events").add_argument
    flag("--json", action="store_true", help="print each as a line of JSON")
    flag("--out", type=Path, metavar="FILE.jsonl", help="also append them to this file")
    flag("--snapshots", type=Path, metavar="DIR", help="save a picture of each there")
    flag("--outbox", type=Path, metavar="FILE", help="where they wait; default SITE.toml.outbox")
    parser.add_argument("--port", type=port, metavar="N", help="serve a page and /metrics there")
    flags.add_host(parser, "whoever can reach it sees the cameras")
    flags.add_allow_origin(parser)
    server_flags.add(parser, parser.add_argument_group("connection"))


def _job(args: Namespace) -> "WatchJob":
    from closeup.watch import WatchJob

    return WatchJob(**flags.arguments_of(WatchJob, args))


def _run(args: Namespace) -> int:
    def ask_to_stop(*_arguments: object) -> None:
        stop.set()
        # A second signal stops at once.
        handlers.close()

    def announce(url: str | None) -> None:
        # An interrupt could land in the loop below, which would leave the last events unsent.
        for number in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, number, signal.signal(number, ask_to_stop))
        log.info("Watching. Ctrl-C stops it.%s", f" The page is at {url}" if url else "")

    job, stop, handlers = _job(args), threading.Event(), ExitStack()
    events = job.events(server_flags.server(args), stop=stop, on_ready=announce)
    # Ctrl-C is how this verb is meant to end.
    with suppress(KeyboardInterrupt), closing(events), handlers:
        for event in events:
            terminal.write(f"{json.dumps(event.to_dict()) if args.json else event}\n")
    for reason in job.failed.values():
        log.error("closeup: %s", printable(reason))
    return 1 if job.failed else 0


VERB = Verb(
    summary="watch cameras, and send events and alerts as they happen",
    examples=[
        "watch site.toml --port 8090",
        "watch site.toml --url grpc://localhost:8001 --out events.jsonl --snapshots snapshots/",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[server_flags.check, _job],
)
