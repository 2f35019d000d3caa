"""A text file with a class on each line: a plain name, or an id and a name."""

import re

from closeup_server.networks.label_files import tables
from closeup_server.networks.label_files.ids import Entry, are_amounts, by_id, count_up, unquoted

_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:=]\s*|[.)]\s+|\s+-\s+|\s+)(\S.*)")
# From this many on, numbers that nearly count up are no accident.
_MANY = 10


def read(text: str, suffix: str) -> dict[int, str]:
    lines = {n: line for n, line in enumerate(text.split("\n"), start=1) if line.strip()}
    names = tables.read(lines, suffix) or _numbered(lines)
    return names or dict(enumerate(unquoted(line.strip()) for line in lines.values()))


def _numbered(all_lines: dict[int, str]) -> dict[int, str] | None:
    """None if the numbers belong to the names, as in "7 Up" or "20 km/h"."""
    lines = {n: x.strip() for n, x in all_lines.items() if not x.lstrip().startswith("#")}
    found = {n: match for n, line in lines.items() if (match := _NUMBERED.fullmatch(line))}
    entries = [Entry(f"line {n}", int(x[1]), unquoted(x[2])) for n, x in found.items()]
    ids, others = [each.id for each in entries], [n for n in lines if n not in found]
    if not entries or are_amounts(entries):
        return None
    if others and others[0] < min(found) and tables.is_heading(lines[others[0]].split()):
        del others[0]
    if not others and count_up(ids) and ids != [1]:
        return by_id(entries)

    steps = sum(each + 1 in set(ids[at + 1 : at + 2]) for at, each in enumerate(ids))
    starts_as_ids = ids[:2] == [0, 1] or (ids[:2] == [1, 2] and len(ids) >= _MANY)
    if not (starts_as_ids and 2 * steps >= len(lines) - 1 and 2 * len(set(ids)) > len(lines)):
        return None
    if others:
        raise ValueError(
            f"most lines start with an id, but line {others[0]} doesn't: {lines[others[0]][:60]!r}."
            " Give it one or remove it; or, if the numbers are part of the names, quote each line."
        )
    return by_id(entries)
