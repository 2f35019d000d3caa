"""A report as one HTML file with no script. It is built as a tree, so all text stays text."""

import base64
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from closeup import printable
from closeup._outputs.report.gallery import Category, Group, Tile
from closeup._outputs.report.report import CROSSINGS, EMPTY_PHOTOS, OBJECTS, Report

Groups = list[tuple[Category, Group]]

_STYLES = [Path(__file__).parent / x for x in ("../../web/page/colours.css", "page.css")]
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# More than this are folded away, which also keeps a large report quick to open.
_OPEN_TILES, _OPEN_COUNTS = 18, 24
_MOST_FAILURES = 200


def html(report: Report) -> str:
    root = Element("html", lang="en")
    head, body = _add(root, "head"), _add(root, "body")
    _add(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"{report.path.stem} - Closeup report")
    _add(head, "style").text = "".join(each.read_text() for each in _STYLES)

    sections = _sections(report)
    navigation = _add(body, "nav")
    _add(navigation, "a", "Closeup report", href="#top")
    main = _add(body, "main", id="top")
    _summary(main, report)
    for number, (title, groups) in enumerate(sections.items()):
        _add(navigation, "a", title, href=f"#s{number}")
        _section(main, f"s{number}", title, groups)
    if report.failures:
        _add(navigation, "a", "Failures", href="#failures")
        _failures(main, report)
    return f"<!doctype html>\n{tostring(root, 'unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, {**attributes, **({"class": kind} if kind else {})})
    child.text = printable(text)
    return child


def _sections(report: Report) -> dict[str, Groups]:
    """The groups by section, with the largest first. Remarks and empty photos come last."""

    def rank(entry: tuple[Category, Group]) -> tuple[object, ...]:
        category, group = entry
        place = {CROSSINGS: -1, OBJECTS: 0, EMPTY_PHOTOS: 3}.get(
            category.section, 2 - category.section.startswith("Part")
        )
        return place, category.section, category.is_remark, -group.count, category.label

    sections: dict[str, Groups] = {}
    for category, group in sorted(report.gallery.groups.items(), key=rank):
        sections.setdefault(category.section, []).append((category, group))
    return sections


def _summary(main: Element, report: Report) -> None:
    totals = _add(main, "dl", kind="totals")
    failures = {"Failures": len(report.failures)} if report.failures else {}
    for name, count in {**report.totals, **failures}.items():
        total = _add(totals, "div")
        _add(total, "dt", name)
        _add(total, "dd", f"{count:,}")
    for note in (*report.notes, *_left_out(report)):
        _add(main, "p", note, "note")


def _left_out(report: Report) -> Iterator[str]:
    groups = report.gallery.groups.values()
    tiles = [tile for each in groups for tile in each.tiles]
    if (total := sum(each.count for each in groups)) > len(tiles):
        yield (
            f"To stay small, this report shows {len(tiles):,} of {total:,} crops. It leaves out "
            "the surest ones of the largest classes. The counts are complete."
        )
    if blank := sum(each.jpeg is None for each in tiles):
        yield f"Crops that are blank because their photo could not be opened here: {blank:,}."


def _section(main: Element, anchor: str, title: str, groups: Groups) -> None:
    section = _add(main, "section", id=anchor)
    _add(section, "h2", title)
    if len(groups) > 1:
        largest = max(group.count for _, group in groups)
        for number, holder in enumerate(_holders(section, groups, _OPEN_COUNTS, "counts")):
            category, group = groups[number]
            share = f"--share:{group.count / largest:.1%}"
            link = _add(holder, "a", href=f"#{anchor}-{number}", style=share)
            _add(link, "span", category.label, "remark" * category.is_remark)
            _add(link, "b", f"{group.count:,}")

    cards = _add(section, "div", kind="groups")
    for number, (category, group) in enumerate(groups):
        card = _add(cards, "article", id=f"{anchor}-{number}")
        heading = _add(card, "h3")
        _add(heading, "span", category.label, "remark" * category.is_remark)
        is_sorted = len(group.tiles) > 1 and not category.is_remark
        order = ", best first" if group.is_best_first else ", least sure first"
        _add(heading, "small", f"{group.count:,}{order * is_sorted}")
        most_open = group.count if group.is_best_first else _OPEN_TILES
        holders = _holders(card, group.tiles, most_open, "tiles")
        for tile, holder in zip(group.tiles, holders, strict=True):
            _tile(holder, tile, has_score=not category.is_remark)
        if missing := group.count - len(group.tiles):
            _add(
                card, "p", f"{missing:,}{'' if category.is_remark else ' surer'} not shown", "quiet"
            )


def _holders(parent: Element, items: Sequence[object], most_open: int, kind: str) -> list[Element]:
    """For each item, the element that it goes in."""
    holders = [_add(parent, "div", kind=kind)] * min(len(items), most_open)
    if (rest := len(items) - most_open) > 0:
        folded = _add(parent, "details")
        _add(folded, "summary", f"{rest:,} more")
        holders += [_add(folded, "div", kind=kind)] * rest
    return holders


def _tile(holder: Element, tile: Tile, has_score: bool) -> None:
    source = tile.source
    whole = " ".join(filter(None, (tile.caption, source.name, source.detail)))
    figure = _add(holder, "figure", title=printable(whole))
    if tile.jpeg:
        data = f"data:image/jpeg;base64,{base64.b64encode(tile.jpeg).decode()}"
        _add(figure, "img", src=data, alt="", loading="lazy")
    else:
        _add(figure, "div", "no picture", "blank")
    caption = _add(figure, "figcaption")
    line = _add(caption, "p")
    if has_score:
        _add(line, "b", f"{tile.score:.2f}")
    _add(line, "span", tile.caption)
    link = _add(caption, "a", kind="source", **({"href": source.link} if source.link else {}))
    _add(link, "bdi", source.name)
    if source.detail:
        _add(caption, "p", source.detail, "quiet")


def _failures(main: Element, report: Report) -> None:
    section = _add(main, "section", id="failures")
    _add(section, "h2", "Failures")
    table = _add(section, "table")
    for name, cause in itertools.islice(report.failures.items(), _MOST_FAILURES):
        row = _add(table, "tr")
        _add(row, "th", str(name), scope="row")
        _add(row, "td", cause)
    if (missing := len(report.failures) - _MOST_FAILURES) > 0:
        _add(section, "p", f"{missing:,} more not shown", "quiet")
