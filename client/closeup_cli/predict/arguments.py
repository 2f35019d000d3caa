"""The flags of `closeup predict`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli.values import count, header

_FORMATS = {".txt": "table", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "coco"}


def add(verb: ArgumentParser) -> None:
    verb.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a photo, a folder, a pattern, or - for a photo or a list of paths on standard input",
    )
    results = verb.add_argument_group("results")
    flag, form = results.add_argument, results.add_mutually_exclusive_group().add_argument
    form("--format", choices=("table", "jsonl", "csv", "coco"), help="default by --out, or table")
    form("--json", dest="format", action="store_const", const="jsonl", help="--format jsonl")
    flag("--out", type=Path, metavar="FILE", help="write them there, not to standard output")
    flag("--resume", action="store_true", help="go on with --out where a run was interrupted")

    flag = verb.add_argument_group("pictures").add_argument
    flag("--draw", type=Path, metavar="DIR", help="write annotated pictures there")
    flag("--font", type=Path, metavar="FILE", help="for their labels")
    flag("--crops", type=Path, metavar="DIR", help="write the objects there, a folder a label")
    flag("--crops-by", metavar="NAME", help="by this classifier's label, not the detector's")

    flag = verb.add_argument_group("what to report; by default, as configured").add_argument
    flag("--min-score", type=float, metavar="X", help="the lowest detector score")
    flag("--classes", action="append", metavar="LABEL", help="only this class; may be repeated")
    flag("--max-objects", type=count, metavar="N", help="the most objects in a photo")
    flag("--classifiers", action="append", metavar="NAME", help="only this one; may be repeated")
    flag("--top-k", type=count, metavar="N", help="classes from each classifier")

    flag = verb.add_argument_group("connection").add_argument
    flag("--concurrency", type=count, default=8, metavar="N", help="photos in flight; default 8")
    flag("--timeout", type=float, default=120, metavar="SECONDS", help="for a photo; default 120")
    flag("--header", type=header, action="append", default=[], metavar="'NAME: VALUE'")
    flag("--ca-file", type=Path, metavar="FILE", help="certificates to trust for TLS")


def settle(parser: ArgumentParser, args: Namespace) -> None:
    for flag, needed in (("resume", "out"), ("crops_by", "crops"), ("font", "draw")):
        if getattr(args, flag) and not getattr(args, needed):
            parser.error(f"--{flag.replace('_', '-')} needs --{needed}")
    if args.out and args.out.exists() and not args.out.is_file():
        parser.error(f"--out must be a file, and {args.out} is not one")
    by_suffix = _FORMATS.get(args.out.suffix.lower()) if args.out else "table"
    args.format = args.format or by_suffix
    if not args.format:
        parser.error(f"give --format, or end --out in one of {', '.join(_FORMATS)}")
