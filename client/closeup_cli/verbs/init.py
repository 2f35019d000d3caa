"""`closeup init`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import terminal
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("detector", metavar="DETECTOR", help="an ONNX file, a catalogue name or none")
    flag("classifiers", nargs="*", metavar="CLASSIFIER", help="an ONNX file or a catalogue name")
    meaning = "photos of the detector's classes, to find out how it must be fed"
    flag("--photos", action="append", type=Path, metavar="DIR", help=meaning)
    flag("--out", type=Path, default="closeup.toml", metavar="FILE", help="default %(default)s")


def _run(args: Namespace) -> int:
    from closeup.configuration import write_config

    log.info("%s", terminal.run_job(write_config, args))
    return 0


VERB = Verb(
    summary="write a closeup.toml for your own ONNX files",
    examples=["init detector.onnx classifier.onnx --photos photos/", "init yolox-nano helmet.onnx"],
    add_flags=_add_flags,
    run=_run,
)
