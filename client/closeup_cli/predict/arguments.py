"""The flags of `closeup predict`."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from closeup_cli import cascade_flags, flags, parameter_flags
from closeup_cli.report import flag as report_flag
from closeup_cli.values import count
from closeup_cli.verb import UsageError, Verb

_FORMATS = {".txt": "table", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".json": "coco"}
_NEEDS = {"resume": "out", "crops_by": "crops", "font": "draw", "sort_by": "sort", "link": "sort"}


def _path(text: str) -> Path:
    """An unset variable of the shell would otherwise stand for the working folder."""
    if not text:
        raise ArgumentTypeError("a path is empty")
    return Path(text)


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=_path,
        metavar="PATH",
        help="a photo, a folder, a pattern, or - for a photo or a list of paths on standard input",
    )
    results = parser.add_argument_group("results")
    flag, form = results.add_argument, results.add_mutually_exclusive_group().add_argument
    form("--format", choices=("table", "jsonl", "csv", "coco"), help="default by --out, or table")
    form("--json", dest="format", action="store_const", const="jsonl", help="--format jsonl")
    flag("--out", type=Path, metavar="FILE", help="write them there, not to standard output")
    flag("--resume", action="store_true", help="go on with --out where a run was interrupted")
    report_flag.add(results)

    flag = parser.add_argument_group("pictures").add_argument
    flag("--draw", type=Path, metavar="DIR", help="write annotated pictures there")
    flag("--font", type=Path, metavar="FILE", help="for their labels")
    flag("--crops", type=Path, metavar="DIR", help="write the objects there, a folder a label")
    flag("--crops-by", metavar="NAME", help="by this classifier's label, not the detector's")
    flag("--sort", type=Path, metavar="DIR", help="copy the photos there, a folder a label")
    flag(
        "--sort-by", metavar="NAME", help="a classifier, or detector; default: the first classifier"
    )
    flag("--link", action="store_true", help="make --sort link to the photos, not copy them")

    cascade_flags.add(parser)
    parameter_flags.add(parser)

    connection = parser.add_argument_group("connection")
    flag = connection.add_argument
    flag("--concurrency", type=count, default=8, metavar="N", help="photos in flight; default 8")
    flag("--timeout", type=float, default=120, metavar="SECONDS", help="for a photo; default 120")
    flags.add_server(parser, connection)


def _settle_output(args: Namespace) -> None:
    for flag, needed in _NEEDS.items():
        if getattr(args, flag) and not getattr(args, needed):
            raise UsageError(f"--{flag.replace('_', '-')} needs --{needed}")
    if args.out and os.path.exists(args.out) and not args.out.is_file():  # noqa: PTH110
        raise UsageError(f"--out must be a file, and {args.out} is not one")
    by_suffix = _FORMATS.get(args.out.suffix.lower()) if args.out else "table"
    args.format = args.format or by_suffix
    if not args.format:
        raise UsageError(f"give --format, or end --out in one of {', '.join(_FORMATS)}")


def _run(args: Namespace) -> int:
    from closeup_cli.predict import command

    return command.run(args)


VERB = Verb(
    summary="find and classify the objects in photos",
    examples=[
        "predict photo.jpg --draw out/",
        "predict photos/ --out results.csv --resume",
        "predict photos/ --report report.html",
        "predict 'photos/**/*.jpg' --classes person --crops people/",
        "predict photos/ --examples birds/ --classes bird",
        "predict photos/ --url grpc://localhost:8001 --json | jq .file",
        "predict - < photo.jpg",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[flags.check_server, cascade_flags.check, _settle_output],
)
