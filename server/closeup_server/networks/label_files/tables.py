"""A table of ids and names, with any separator, and with or without a heading."""

import csv
import re
from collections.abc import Iterable
from itertools import chain

from closeup_server.networks.label_files.ids import Entry, are_amounts, by_id, count_up, unquoted

Rows = dict[int, list[str]]  # By line number.

_SEPARATORS = "\t;,|"
# pandas writes 3.0 for an id.
_ID = re.compile(r"(\d{1,9})(\.0+)?")
_ID_HEADING = re.compile(r"((class|label|category)?(id|idx|index|no|nr|num|number))?")
# The likeliest first.
_NAME_HEADINGS = ("displayname", "name", "classname", "labelname", "label", "class", "category")


def read(lines: dict[int, str], suffix: str) -> dict[int, str] | None:
    """None if these lines are plain names, which may hold separators too."""
    is_sheet = suffix in (".csv", ".tsv")
    tables = [rows for each in _SEPARATORS if (rows := _rows(lines, each))]
    headed = map(_without_ids, tables if is_sheet else [])
    numbered = (_with_ids(rows, is_sheet) for rows in tables)
    return next(filter(None, chain(headed, numbered)), None)


def is_heading(cells: Iterable[str]) -> bool:
    words = [_word(cell) for cell in cells]
    return any(map(_ID_HEADING.fullmatch, words)) and any(x in _NAME_HEADINGS for x in words)


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _rows(lines: dict[int, str], separator: str) -> Rows:
    """Of equal length, without the rows and columns that a spreadsheet leaves empty."""
    try:
        parsed = {
            number: [cell.strip() for cell in cells]
            for number, line in lines.items()
            for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        }
    except csv.Error:
        return {}
    used = sorted({at for cells in parsed.values() for at, cell in enumerate(cells) if cell})
    rows = {n: cells for n, cells in parsed.items() if any(cells)}
    return {n: [cells[at] if at < len(cells) else "" for at in used] for n, cells in rows.items()}


def _with_ids(rows: Rows, is_sheet: bool) -> dict[int, str] | None:
    # Comments go, but not a heading such as "#,name".
    rows = {n: cells for n, cells in rows.items() if cells[0][:1] != "#" or is_heading(cells)}
    filled = [n for n, cells in rows.items() if sum(map(bool, cells)) > 1]
    first = next((n for n in filled if any(map(_ID.fullmatch, rows[n]))), None)
    if first is None:
        if filled and all(rows[filled[0]]) and is_heading(rows[filled[0]]):
            raise ValueError(f"line {filled[0]} is a heading, but no line has an id and a name.")
        return None
    above = [n for n in rows if n < first]
    heading = rows[above[-1]] if above and is_heading(rows[above[-1]]) else None
    body = {n: cells for n, cells in rows.items() if n >= first}
    column = _id_column(body, heading)
    found = {n: int(x[1]) for n, cells in body.items() if (x := _ID.fullmatch(cells[column]))}
    others = [at for at in range(len(rows[first])) if at != column]
    named = _name_column(heading or [], others)
    name_at = others[0] if named is None else named
    entries = [Entry(f"line {n}", each, unquoted(body[n][name_at])) for n, each in found.items()]

    ids = list(found.values())
    if heading is None:
        counts = 2 * len(set(ids)) > len(body) and (count_up(ids) or ids[:2] in ([0, 1], [1, 2]))
        may_be_ids = is_sheet and len(ids) == len(body) and min(ids) <= 1
        if are_amounts(entries) or not (counts or may_be_ids):
            return None
        # Ids from 0 leave no room for a class above them, so what is there is a heading.
        if above and min(ids) != 0:
            raise ValueError(f"line {above[-1]} has no id. If it is a heading, write id and name.")
    if without := [n for n in body if n not in found]:
        raise ValueError(f"line {without[0]} has no whole number as its id.")
    if named is None and len(others) > 1:
        line = next(n for n, cells in rows.items() if any(cells[at] for at in others[1:]))
        raise ValueError(
            f"line {line} has more than an id and a name. Put quotes around a name that holds "
            "the separator, or add a heading that calls the right columns id and name."
        )
    _refuse_cut_names(body, heading, name_at)
    return by_id(entries)


def _id_column(body: Rows, heading: list[str] | None) -> int:
    """The one with the most ids; among equals one that is headed so, and then the first."""

    def likelihood(at: int) -> tuple[int, bool, bool]:
        ids = [int(x[1]) for cells in body.values() if (x := _ID.fullmatch(cells[at]))]
        word = _word(heading[at]) if heading else ""
        return len(ids), bool(word and _ID_HEADING.fullmatch(word)), count_up(ids)

    return max(range(len(next(iter(body.values())))), key=likelihood)


def _name_column(heading: list[str], columns: Iterable[int]) -> int | None:
    words = {_word(heading[at]): at for at in columns if heading}
    return next((words[each] for each in _NAME_HEADINGS if each in words), None)


def _refuse_cut_names(body: Rows, heading: list[str] | None, name_at: int) -> None:
    for line, cells in body.items():
        beside = zip((heading or [])[name_at + 1 :], cells[name_at + 1 :], strict=False)
        if any(cell and not headed for headed, cell in beside):
            raise ValueError(
                f"line {line} has more cells than the heading. "
                "Put quotes around a name that holds the separator."
            )


def _without_ids(rows: Rows) -> dict[int, str] | None:
    """A sheet that heads one of its columns as the names. Alone, "label" may be a class."""
    (_, heading), *body = rows.items()
    at = _name_column(heading, range(len(heading)))
    if not body or at is None or len(heading) == 1 or not all(heading) or is_heading(heading):
        return None
    for column in zip(*(cells for _, cells in body), strict=True):
        ids = [int(found[1]) for cell in column if (found := _ID.fullmatch(cell))]
        if len(ids) == len(body) and count_up(ids):
            return None
    return by_id([Entry(f"line {n}", i, cells[at]) for i, (n, cells) in enumerate(body)])
