"""The flags of `closeup eval`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import flags
from closeup_cli.verb import UsageError, Verb


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, metavar="FOLDER", help="the labelled photos")
    add_truth(parser, required=True)
    flags.add_url(parser)
    flags.add_out(parser, "closeup-eval", "the figures and the confusion matrix")
    flags.add_config(parser)


def add_truth(parser: ArgumentParser, required: bool) -> None:
    truth = parser.add_mutually_exclusive_group(required=required)
    truth.add_argument("--coco", type=Path, metavar="FILE", help="their boxes, as COCO's JSON")
    truth.add_argument(
        "--yolo", type=Path, metavar="DIR", help="their boxes, as YOLO text files; or a data.yaml"
    )
    truth.add_argument(
        "--classifier",
        nargs="?",
        const="",
        metavar="NAME",
        help="FOLDER holds a folder of crops for each class of this classifier, or of the only one",
    )
    parser.add_argument(
        "--yolo-names",
        type=Path,
        metavar="FILE",
        help="the names of --yolo's classes, if no data.yaml or classes.txt lies near its files",
    )


def check_truth(args: Namespace) -> None:
    if args.yolo_names and not args.yolo:
        raise UsageError("--yolo-names goes with --yolo")


def _run(args: Namespace) -> int:
    from closeup_server import extras

    extras.require_server()
    with extras.needed("eval"):
        from closeup_cli.eval import command

    return command.run(args)


VERB = Verb(
    summary="measure a detector's mAP or a classifier's accuracy",
    examples=["eval photos/ --coco instances.json", "eval crops/ --classifier"],
    add_flags=_add_flags,
    run=_run,
    checks=[check_truth],
)
