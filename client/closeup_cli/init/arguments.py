"""The flags of `closeup init`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import server
from closeup_cli.verb import Verb


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "detector", metavar="DETECTOR", help="an ONNX file, a catalogue name or none"
    )
    parser.add_argument(
        "classifiers", nargs="*", metavar="CLASSIFIER", help="an ONNX file or a catalogue name"
    )
    parser.add_argument(
        "--photos",
        action="append",
        type=Path,
        metavar="DIR",
        help="photos of the detector's classes, to find out how it must be fed",
    )
    parser.add_argument(
        "--out", type=Path, default="closeup.toml", metavar="FILE", help="default %(default)s"
    )


def _run(args: Namespace) -> int:
    server.require_extra()
    from closeup_cli.init import command

    return command.run(args)


VERB = Verb(
    summary="write a closeup.toml for your own ONNX files",
    examples=["init detector.onnx classifier.onnx --photos photos/", "init yolox-nano helmet.onnx"],
    add_flags=_add_flags,
    run=_run,
)
