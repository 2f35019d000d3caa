"""The flags of `closeup tune`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import flags
from closeup_cli.eval import arguments as evaluate
from closeup_cli.values import percent
from closeup_cli.verb import Verb


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "photos", type=Path, metavar="FOLDER", help="photos like those that you will serve"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="for the tuned closeup.toml"
    )
    parser.add_argument(
        "--tolerance",
        type=percent,
        metavar="PERCENT",
        help="how much of its FP32 answers a network may lose; default 3, or by labels 1.5",
    )
    evaluate.add_truth(parser, required=False)
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    from closeup_server import extras

    extras.require_server()
    with extras.needed("eval"):
        from closeup_cli.tune import command

    return command.run(args)


VERB = Verb(
    summary="find the fastest settings for this CPU that keep the answers",
    examples=["tune photos/ --config closeup.toml --out tuned.toml"],
    add_flags=_add_flags,
    run=_run,
    checks=[evaluate.check_truth],
)
