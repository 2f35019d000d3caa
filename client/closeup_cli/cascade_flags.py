"""The flags that describe a cascade without a closeup.toml."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from closeup_cli.values import count
from closeup_cli.verb import UsageError

_FLAGS = ("examples", "names", "detector", "tiles")


def add(parser: ArgumentParser) -> None:
    flag = parser.add_argument_group("a cascade without a file").add_argument
    flag("--examples", type=Path, metavar="DIR", help="a folder of pictures for each class")
    flag("--names", type=_names, metavar="A,B,C", help="classes known by their names alone")
    flag("--detector", metavar="NAME|FILE|none", help="with none, each photo is one object")
    flag("--tiles", type=count, metavar="N", help="also search squares of N pixels")


def check(args: Namespace) -> None:
    for name in _FLAGS:
        if args.url and getattr(args, name) is not None:
            raise UsageError(
                f"--{name} doesn't change the server at --url; "
                "leave --url out, or set it in that server's closeup.toml"
            )
    if args.config and args.detector is not None:
        raise UsageError("--detector can't go with --config; set detector.model in that file")


def given(args: Namespace) -> dict[str, Any]:
    """The fields of a `config.Changes`. A verb without these flags changes nothing."""
    if "examples" not in args:
        return {}
    return {name: getattr(args, name, None) for name in (*_FLAGS, "classes")}


def _names(text: str) -> list[str]:
    names = [name for name in map(str.strip, text.split(",")) if name]
    if len(names) < 2:
        raise ArgumentTypeError("give two or more names, with commas between them")
    return names
