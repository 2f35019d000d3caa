"""The flags that choose a job's server: a running one, or a cascade to start for the run."""

import csv
import os
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from pathlib import Path
from typing import Any

from closeup import Client, CloseupError, LocalServer
from closeup_cli import flags
from closeup_cli.values import count, filled, header, names

_CASCADE = ("examples", "names", "find", "detector", "tiles")


def add(parser: ArgumentParser, connection: _ArgumentGroup) -> None:
    flag = parser.add_argument_group("a cascade without a file").add_argument
    meaning = "detect these things, by their names alone"
    flag("--find", type=_things, action="extend", metavar="A,B", help=meaning)
    flag("--examples", type=_folder, metavar="DIR", help="a folder of pictures for each class")
    meaning = "classes known by their names alone"
    flag("--names", type=names, action="extend", metavar="A,B,C", help=meaning)
    meaning = "with none, each photo is one object"
    flag("--detector", type=filled, metavar="NAME|FILE|none", help=meaning)
    flag("--tiles", type=count, metavar="N", help="also search squares of N pixels")

    flag = connection.add_argument
    flag("--header", type=header, action="append", default=[], metavar="'NAME: VALUE'")
    flag("--ca-file", type=Path, metavar="FILE", help="certificates to trust for TLS")
    for add_flag in (flags.add_device, flags.add_url, flags.add_model, flags.add_config):
        add_flag(parser)


def add_for_photos(parser: ArgumentParser) -> None:
    connection = parser.add_argument_group("connection")
    flag = connection.add_argument
    flag("--concurrency", type=count, default=8, metavar="N", help="photos in flight; default 8")
    flag("--timeout", type=float, metavar="SECONDS", help="for a photo; default 120 or more")
    add(parser, connection)


def check(args: Namespace) -> None:
    _local_server(args)
    if args.url and args.device != "cpu":
        raise ValueError("--device doesn't change the server at --url")
    flags.check_model(args, names_a_server=bool(args.url))
    for name in _CASCADE:
        if args.url and getattr(args, name) is not None:
            raise ValueError(
                f"--{name} doesn't change the server at --url; "
                "leave --url out, or set it in that server's closeup.toml"
            )


def server(args: Namespace, has_sources: bool = False) -> Client | LocalServer:
    """The server that the flags choose. With `has_sources`, --ca-file may be for those alone."""
    uses_tls = (args.url or "").strip().lower().startswith(("https:", "grpcs:"))
    options: dict[str, Any] = {"headers": dict(args.header)}
    if vars(args).get("timeout") is not None:
        options["timeout"] = args.timeout
    options["ca_file"] = args.ca_file if uses_tls or not has_sources else None
    try:
        # For a local server too, so that a wrong option fails before that is built.
        client = Client(
            "localhost" if args.url is None else args.url, model=args.model or "closeup", **options
        )
    except ValueError as error:
        raise CloseupError(str(error)) from error
    return _local_server(args, client_options=options) if args.url is None else client


def _local_server(args: Namespace, **options: Any) -> LocalServer:
    options |= {name: vars(args).get(name) for name in (*_CASCADE, "classes", "device", "gpus")}
    asked = {name.strip().lower() for name in vars(args).get("classifiers") or ()}
    return LocalServer(args.config, detects_only=asked == {"none"}, **options)


def _things(text: str) -> list[str]:
    """Splits at commas and line ends, except in double quotes. An empty name is refused later."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row] or [""]


def _folder(text: str) -> Path:
    # A shell leaves the ~ in --examples=~/birds.
    return Path(os.path.expanduser(filled(text)))  # noqa: PTH111
