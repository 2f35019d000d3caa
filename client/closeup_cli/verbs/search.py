"""`closeup search`."""

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from closeup import printable
from closeup_cli import flags, server_flags, terminal
from closeup_cli.values import count, filled
from closeup_cli.verb import Verb

if TYPE_CHECKING:
    from closeup.search import Matches, SearchJob

_OBJECTS_LISTED = 10

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flag = parser.add_argument
    flag("index", type=filled, metavar="DIR", help="what `closeup index` wrote")
    query = parser.add_mutually_exclusive_group(required=True).add_argument
    query("--like", type=filled, metavar="PICTURE", help="find what is like an object in it")
    query("--text", metavar="WORDS", help="find what these words describe")
    meaning = "which object of the picture, from 1; 0 is the whole picture"
    flag("--object", dest="object_number", type=int, metavar="N", help=meaning)
    flag("--top", type=count, default=20, metavar="N", help="how many matches; default 20")
    flag("--classes", action="append", metavar="LABEL", help="only this class; may be repeated")
    flag("--json", action="store_true", help="print a line of JSON for each match")
    flag("--report", type=Path, metavar="FILE.html", help="write one page with the crops")
    connection = parser.add_argument_group("connection; by default, the index's own cascade")
    server_flags.add(parser, connection)


def _job(args: Namespace) -> "SearchJob":
    from closeup.search import SearchJob

    return SearchJob(**flags.arguments_of(SearchJob, args))


def _run(args: Namespace) -> int:
    matches = _job(args).run(server_flags.server(args))
    if args.like:
        log.info("%s", _what_was_used(matches, printable(args.like)))
    lines = [json.dumps(each.to_dict()) for each in matches] if args.json else [str(matches)]
    terminal.write("".join(f"{each}\n" for each in lines))
    return 0


def _what_was_used(matches: "Matches", picture: str) -> str:
    if not matches.used or not matches.used.label:
        return f"Searching for all of {picture}."
    lines = [
        f"{number}: {printable(x.label)} {x.score:.2f} at ({', '.join(f'{y:.0f}' for y in x.box)})"
        for number, x in enumerate(matches.objects, 1)
    ]
    used = lines.pop(matches.objects.index(matches.used))
    others = [*lines[:_OBJECTS_LISTED], *["..."] * (len(lines) > _OBJECTS_LISTED)]
    head = f"Searching for object {used} in {picture}. --object chooses another:"
    return "\n  ".join([head, "0: the whole picture", *others])


VERB = Verb(
    summary="find objects in an index, by a picture or by words",
    examples=[
        "search library --text 'a red pickup'",
        "search library --like crop.jpg --top 50 --report matches.html",
        "search library --like street.jpg --classes dog --json",
    ],
    add_flags=_add_flags,
    run=_run,
    checks=[server_flags.check, _job],
)
