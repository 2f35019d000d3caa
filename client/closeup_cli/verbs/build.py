"""`closeup build`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import flags
from closeup_cli.verb import Verb


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--out", type=Path, required=True, metavar="DIR", help="where to write it")
    flag("--shared", action="store_true", help="add the cascade to a repository with other models")
    flags.add_device(parser)
    meaning = "a folder on the server for TensorRT's engines; default %(default)s"
    flag("--engine-cache", default="/tmp", metavar="DIR", help=meaning)
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    from closeup.repository import build_repository

    print(build_repository(**flags.arguments_of(build_repository, args)))
    return 0


VERB = Verb(
    summary="write a Triton model repository",
    examples=["build --device gpu --out models/"],
    add_flags=_add_flags,
    run=_run,
    checks=[flags.check_device],
)
