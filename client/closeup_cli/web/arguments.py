"""The flags of `closeup web`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from closeup_cli import cascade_flags, flags
from closeup_cli.values import address, count, port
from closeup_cli.verb import UsageError, Verb

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::\d+)?)/?")


def _origin(text: str) -> str:
    """As a browser writes it: in lower case, and without the scheme's own port."""
    if text == "*":
        return text
    if not (found := _ORIGIN.fullmatch(text.lower())):
        raise ArgumentTypeError(f"{text!r} is not an origin such as http://localhost:5173, or *")
    return found[1].removesuffix(":443" if found[1].startswith("https:") else ":80")


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag(
        "--host",
        type=address,
        default="127.0.0.1",
        metavar="ADDRESS",
        help="default %(default)s; whoever can reach it can use it",
    )
    flag("--port", type=port, default=8080, metavar="N", help="default 8080; 0 picks a free one")
    flag(
        "--allow-origin",
        type=_origin,
        action="append",
        default=[],
        metavar="ORIGIN",
        help="a site that may call it, or a name that it is reached by; may be repeated",
    )
    flag("--file-mib", type=count, default=64, metavar="N", help="the largest upload; default 64")
    cascade_flags.add(parser)
    flag(
        "--classes", action="append", metavar="LABEL", help="what --examples or --names applies to"
    )
    flags.add_server(parser, parser.add_argument_group("connection"))


def _check_classes(args: Namespace) -> None:
    if args.classes and not (args.examples or args.names):
        raise UsageError("--classes needs --examples or --names")


def _run(args: Namespace) -> int:
    from closeup_server import extras

    with extras.needed("web"):
        from closeup_cli.web import command
    # Ctrl-C is how this verb is meant to end.
    with suppress(KeyboardInterrupt):
        command.run(args)
    return 0


VERB = Verb(
    summary="serve a page to drop photos on, and plain HTTP",
    examples=[
        "web",
        "web --config closeup.toml",
        "web --url grpc://localhost:8001 --allow-origin http://localhost:5173",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[flags.check_server, _check_classes, cascade_flags.check],
)
