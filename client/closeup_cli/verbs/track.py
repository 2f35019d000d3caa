"""`closeup track`."""

import json
import logging
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from closeup import Track, TrackedFrame, mask_secrets, printable
from closeup_cli import flags, parameter_flags, server_flags, terminal
from closeup_cli.values import count, quality, rate
from closeup_cli.verb import Verb

if TYPE_CHECKING:
    from closeup.video import Line, VideoJob, Zone

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    meaning = "a video file, an rtsp:// or http:// URL, or a camera's number"
    flag("sources", nargs="+", metavar="SOURCE", help=meaning)
    meaning = "count what crosses it, in pixels; may be repeated"
    flag("--line", dest="lines", type=_line, action="append", metavar="X1,Y1,X2,Y2", help=meaning)
    meaning = "count and time the visits to this polygon, in pixels; may be repeated"
    flag(
        "--zone",
        dest="zones",
        type=_zone,
        action="append",
        metavar="NAME=X1,Y1,X2,Y2,X3,Y3",
        help=meaning,
    )
    flag("--fps", type=rate, metavar="N", help="track at most N frames a second; default all")

    results = parser.add_argument_group("results")
    flag = results.add_argument
    flag("--json", action="store_true", help="print a line of JSON for each track as it ends")
    flag("--out", type=Path, metavar="FILE", help="write the tracks to a .jsonl or .csv file")
    flag("--crops", type=Path, metavar="DIR", help="write each track's best picture there")
    flag("--crops-by", metavar="NAME", help="by this classifier's label, not the detector's")
    flag("--draw", type=Path, metavar="FILE.mp4", help="write an annotated video")
    flag("--font", type=Path, metavar="FILE", help="for its labels")
    flag("--blur", type=Path, metavar="FILE.mp4", help="write a copy with the objects hidden")
    flags.add_report(results)

    parameter_flags.add(parser)
    connection = parser.add_argument_group("connection")
    flag = connection.add_argument
    flag("--concurrency", type=count, metavar="N", help="frames in flight; default 8, or 2 if live")
    flag("--jpeg-quality", type=quality, metavar="N", help="send JPEGs, for a slow link")
    flag("--timeout", type=rate, metavar="SECONDS", help="for a frame; default 120 or more")
    server_flags.add(parser, connection)


def _line(text: str) -> "Line":
    from closeup.video import Line

    try:
        return Line.of(text.strip("[]() ").replace(",", " ").split())
    except ValueError as error:
        raise ArgumentTypeError(f"{mask_secrets(text)!r}: {error}") from None


def _zone(text: str) -> "Zone":
    from closeup.video import Zone

    name, _, rest = text.rpartition("=")
    numbers = re.split(r"[\s,;()\[\]]+", rest.strip("[]() "))
    try:
        if not name or len(numbers) % 2:
            raise ValueError("a zone is a name, =, and an x and a y for each point")
        return Zone(
            name.strip(), zip(map(float, numbers[::2]), map(float, numbers[1::2]), strict=True)
        )
    except ValueError as error:
        raise ArgumentTypeError(f"{mask_secrets(text)!r}: {error}") from None


def _job(args: Namespace) -> "VideoJob":
    from closeup.video import VideoJob

    return VideoJob(**flags.arguments_of(VideoJob, args))


def _run(args: Namespace) -> int:
    def show(event: TrackedFrame | Track) -> None:
        if isinstance(event, Track) and (args.json or not args.out):
            terminal.write(f"{json.dumps(event.to_dict()) if args.json else event}\n")

    job = _job(args)
    try:
        with terminal.progress_bars() as on_progress:
            job.run(
                server_flags.server(args, has_sources=True),
                on_event=show,
                on_failure=lambda _source, message: log.error("closeup: %s", printable(message)),
                on_progress=on_progress,
                **parameter_flags.given(args),
            )
    finally:
        if job.summary.counts:
            print("", job.summary, sep="\n", file=sys.stderr if args.json else sys.stdout)
        for what, place in job.summary.written:
            log.info("The %s %s in %s", what, "are" if what.endswith("s") else "is", place)
    return 1 if job.summary.failed else 0


VERB = Verb(
    summary="follow, count and classify the objects in videos and cameras",
    examples=[
        "track road.mp4 --line 0,185,640,185 --draw counted.mp4",
        "track shop.mp4 --classes person --zone till=40,200,300,200,300,350,40,350",
        "track road.mp4 --classes car --names 'red car,white car' --out cars.csv",
        "track rtsp://camera/1 rtsp://camera/2 --url grpc://localhost:8001 --fps 10 --json",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[server_flags.check, _job],
)
