"""`closeup web`."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from closeup_cli import flags, server_flags, terminal
from closeup_cli.values import count, filled, port
from closeup_cli.verb import Verb

if TYPE_CHECKING:
    from closeup.web import WebServer


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flags.add_host(parser, "whoever can reach it can use it")
    flag("--port", type=port, default=8080, metavar="N", help="default 8080; 0 picks a free one")
    flags.add_allow_origin(parser)
    flag("--file-mib", type=count, default=64, metavar="N", help="the largest upload; default 64")
    flag("--index", type=filled, metavar="DIR", help="search what `closeup index` wrote there")
    meaning = "what --examples or --names applies to"
    flag("--classes", action="append", metavar="LABEL", help=meaning)
    server_flags.add(parser, parser.add_argument_group("connection"))


def _job(args: Namespace) -> "WebServer":
    from closeup.web import WebServer

    if args.classes and not (args.examples or args.names):
        raise ValueError("--classes needs --examples or --names")
    return WebServer(**flags.arguments_of(WebServer, args))


def _run(args: Namespace) -> int:
    def announce(url: str) -> None:
        curl = f"curl -F image=@photo.jpg {url}/predict"
        terminal.write(f"Open {url} in a browser. Ctrl-C stops it.\n  {curl}\n")

    # Ctrl-C is how this verb is meant to end.
    with suppress(KeyboardInterrupt):
        _job(args).run(server_flags.server(args), on_ready=announce)
    return 0


VERB = Verb(
    summary="serve a page to drop photos on, and plain HTTP",
    examples=[
        "web",
        "web --config closeup.toml",
        "web --index library",
        "web --url grpc://localhost:8001 --allow-origin http://localhost:5173",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[server_flags.check, _job],
)
