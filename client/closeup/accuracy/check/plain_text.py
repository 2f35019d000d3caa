"""Reads a crop's text, row by row, in plain Python."""

import itertools
import unicodedata
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from closeup.accuracy.check.plain_crops import Patch, Place
from closeup_runtime.tensors import Array

# Each character that was read, with its score.
Line = list[tuple[str, float]]


class _Band(NamedTuple):
    top: int
    bottom: int
    left: float  # As shares of the width.
    right: float


def line_of(steps: Array, characters: list[str]) -> Line:
    firsts = (next(run) for place, run in itertools.groupby(steps, np.argmax) if characters[place])
    line = [(characters[step.argmax()], float(step.max())) for step in firsts]
    for end in (0, -1):
        while line and line[end][0].isspace():
            del line[end]
    return line


def joined(whole: Line, rows: list[Line], characters: list[str]) -> tuple[str, float]:
    """The text and its score, from what was read in the whole crop and in each of its rows."""
    lines = [each for each in rows if each and fmean(score for _, score in each) >= 0.4]
    scores = [score for each in lines for _, score in each]
    worth = sum(scores) if any(len(each) > 1 for each in lines) else min(scores, default=0)
    if len(lines) < 2 or worth <= sum(score for _, score in whole):
        return "".join(each for each, _ in whole), fmean([x for _, x in whole] or [0])
    read = "".join(character for each in lines for character, _ in each)
    forms = [unicodedata.normalize("NFKC", each) if each.isalnum() else each for each in read]
    if set(filter(str.islower, read)) <= set("ckopsuvwxz"):
        forms = list(map(str.upper, forms))
    pairs = zip(forms, read, strict=True)
    return "".join(form if form in characters else each for form, each in pairs), fmean(scores)


def taller(patch: Patch) -> Patch:
    return Patch(patch.matrix @ Patch.of_a_box((0, -0.7, 1, 1.7)).matrix, None)


def rows_of(
    patch: Patch, place: Place, chw: Array, may_tilt: bool, is_taller: bool = False
) -> Iterator[Patch]:
    """Splits a patch that has several rows of text. `chw` is the network's input for it."""
    edges = np.zeros((2, *chw.shape[1:]))
    edges[0, :, 1:-1] = abs(chw[..., 2:].astype(float) - chw[..., :-2]).sum(axis=0)
    edges[1, 1:-1] = abs(chw[:, 2:].astype(float) - chw[:, :-2]).sum(axis=0)
    lefts = range(place.left // 4 * 4, place.left + place.width - 3, 4)
    cells = [edges[:, place.top : place.top + place.height, x : x + 4].max(axis=2) for x in lefts]
    bands, fall = _bands(np.stack(cells, 2), may_tilt, is_taller) if len(cells) > 1 else ([], 0)
    for number, (top, bottom, x1, x2) in enumerate(bands):
        highest = bands[number - 1].bottom if number else min(top, 0)
        lowest = bands[number + 1].top if number + 1 < len(bands) else max(bottom, place.height)
        margin = (bottom - top) / 5
        y1, y2 = max(top - margin, highest), min(bottom + margin, lowest)
        tilt = np.array([[1, 0, 0], [fall, 1, -fall / 2], [0, 0, 1]]) / [[1], [place.height], [1]]
        row = Patch(patch.matrix @ tilt @ Patch.of_a_box((x1, y1, x2, y2)).matrix, None)
        if patch.box and not fall:
            x1, y1, x2, y2 = np.clip([row.at(0, 0), row.at(1, 1)], 0, patch.box[2:]).ravel()
            row = row._replace(box=(x1, y1, x2, y2))
        yield row


def _bands(maps: Array, may_tilt: bool, is_taller: bool) -> tuple[list[_Band], float]:
    """Finds the rows of text, and by how much they fall from left to right."""
    (cells, level_edges), (height, count) = maps, maps.shape[1:]
    sixteenths = [0, *(sign * size for size in range(1, 7) for sign in (-1, 1) if may_tilt)]
    for share in (0.08, 0.16, 0.24):
        columns = range(first := int(share * count + 0.5), count - first)
        strongest = cells[:, columns].max()
        levels = {
            fall: {y for _, y in _strokes(cells, columns, 0.351 * strongest, fall)}
            for fall in (height * each / 16 for each in sixteenths)
        }
        fall, ys = min(levels.items(), key=lambda pair: len(pair[1]))
        tops, bottoms = (sorted(y for y in ys if y + step not in ys) for step in (-1, 1))
        spans = [range(top, bottom + 1) for top, bottom in zip(tops, bottoms, strict=True)]
        lowest = 0.5 if is_taller else 0.4
        spans = [each for each in spans if len(each) >= lowest * max(map(len, spans))]
        if is_taller:
            borders = _strokes(level_edges, columns, 0.151 * strongest, fall)
            spans = _beside(height // 2, spans, borders, len(columns))
        if 2 <= len(spans) <= 4:
            traces = _strokes(cells, columns, 0.151 * strongest, fall)
            return [_band(each, traces, columns, count) for each in spans], fall
    return [], 0


def _beside(y: int, spans: list[range], borders: list[tuple[int, int]], width: int) -> list[range]:
    """The row at y, and those that follow it closely and without a border, upwards and down."""

    def are_joined(upper: range, lower: range) -> bool:
        crossed = {x for x, at in borders if upper.stop < at < lower.start - 1}
        return lower.start - upper.stop <= 0.6 * max(map(len, spans)) and len(crossed) <= width / 2

    first = last = next((number for number, each in enumerate(spans) if y in each), -1)
    while first > 0 and are_joined(spans[first - 1], spans[first]):
        first -= 1
    while 0 <= last < len(spans) - 1 and are_joined(spans[last], spans[last + 1]):
        last += 1
    return spans[first : last + 1]


def _strokes(cells: Array, columns: range, faintest: float, fall: float) -> list[tuple[int, int]]:
    """The x and y of each cell with more than `faintest`, with the fall taken out."""
    count = cells.shape[1]
    drops = {x: round(fall * (2 * x + 1 - count) / (2 * count)) for x in columns}
    return [(x, y - drops[x]) for x in columns for y in range(len(cells)) if cells[y, x] > faintest]


def _band(span: range, traces: list[tuple[int, int]], columns: range, count: int) -> _Band:
    xs = [x for x, y in traces if y in span]
    left = min(xs) - len(span) / 20 if 8 * (min(xs) - columns.start) > len(span) else 0
    right = max(xs) + 1 + len(span) / 20 if 8 * (columns[-1] - max(xs)) > len(span) else count
    return _Band(span.start, span.stop, left / count, right / count)
