"""The flags of `closeup init`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import server
from closeup_cli.verb import Verb


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("detector", type=Path, metavar="DETECTOR.onnx")
    parser.add_argument("classifiers", nargs="*", type=Path, metavar="CLASSIFIER.onnx")
    parser.add_argument(
        "--out", type=Path, default="closeup.toml", metavar="FILE", help="default %(default)s"
    )


def _run(args: Namespace) -> int:
    server.require_extra()
    from closeup_cli.init import command

    return command.run(args)


VERB = Verb(
    summary="write a closeup.toml for your own ONNX files",
    examples=["init detector.onnx classifier.onnx"],
    add_flags=_add_flags,
    run=_run,
)
