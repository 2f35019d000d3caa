"""A track as a line of text, of JSON or of CSV."""

import json
from collections import Counter
from dataclasses import replace

from closeup import Cascade, Track
from closeup._objects import answers
from closeup._text import printable
from closeup_cli.predict.csv_rows import Cells, CsvRows

_OF_A_TRACK = ("source", "track", "start", "end", "frames")


def as_json(track: Track) -> str:
    return json.dumps(track.to_dict()) + "\n"


def as_text(track: Track) -> str:
    name = printable(f"{track.source}  #{track.track} {track.label}".rstrip())
    found = track.to_object()
    said = answers(found)
    for parts in found.parts.values():
        said |= answers(parts[0]) if parts else {}
    notes = [f"{key}: {text}" for key, text in said.items()]
    notes += [f"line {x.line}: {x.direction} at {x.time:.1f} s" for x in track.crossings]
    return "; ".join([f"{name} from {track.start:.1f} to {track.end:.1f} s", *notes]) + "\n"


class Csv:
    """After the track's own columns come those of `closeup predict`, for its best view."""

    def __init__(self, cascade: Cascade, lines: int) -> None:
        self._lines = range(lines)
        ways = [f"line{line}.{x}" for line in self._lines for x in ("in", "out", "time")]
        # A track has no points of its own.
        self._rows = CsvRows(replace(cascade, points=0), [*_OF_A_TRACK, *ways, "time"])
        self.head = self._rows.head

    def __call__(self, track: Track) -> str:
        cells: Cells = {key: getattr(track, key) for key in _OF_A_TRACK} | {"time": track.best.time}
        counts = Counter((each.line, each.direction) for each in track.crossings)
        for line in self._lines:
            cells |= {f"line{line}.{way}": counts[line, way] for way in ("in", "out")}
        cells |= {f"line{each.line}.time": each.time for each in reversed(track.crossings)}
        return self._rows.of_an_object(cells, track.to_object())
