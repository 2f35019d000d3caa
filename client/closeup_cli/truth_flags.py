"""The flags that name the ground truth, for `eval` and `tune`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add(parser: ArgumentParser, required: bool) -> None:
    flag = parser.add_mutually_exclusive_group(required=required).add_argument
    flag("--coco", type=Path, metavar="FILE", help="their boxes, as COCO's JSON")
    flag("--yolo", type=Path, metavar="DIR", help="their boxes, as YOLO text files; or a data.yaml")
    meaning = "FOLDER holds a folder of crops for each class of this classifier, or of the only one"
    flag("--classifier", nargs="?", const="", metavar="NAME", help=meaning)
    meaning = "the names of --yolo's classes, if no data.yaml or classes.txt lies near its files"
    parser.add_argument("--yolo-names", type=Path, metavar="FILE", help=meaning)


def check(args: Namespace) -> None:
    if args.yolo_names and not args.yolo:
        raise ValueError("--yolo-names goes with --yolo")
