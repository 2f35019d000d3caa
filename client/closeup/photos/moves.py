"""Finds a job's recorded photos again, also after their folder was moved or renamed."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from closeup.photos.progress_file import Entry, Stamp
from closeup_server.files.photo_files import places

Move = tuple[Path, Path]  # A folder then, and now.


def follow(
    entries: Mapping[str, Entry], photos: Mapping[str, Stamp | None], results_move: Move
) -> dict[str, str]:
    """Maps each recorded path that is a photo of this job to that photo. All are absolute."""
    place = places()
    free = {place(Path(photo)): photo for photo in photos}
    found: dict[str, str] = {}
    for way in (Path, lambda old: moved_with(old, results_move)):
        for old in entries:
            if old not in found and (now := free.pop(place(way(old)), None)):
                found[old] = now

    # While a folder is still there, another with the same names in it is another folder.
    gone = {Path(x): y for x, y in entries.items() if x not in found and not os.path.lexists(x)}
    new = {Path(x): stamp for x in free.values() if gone and (stamp := photos[x])}
    for pairs in sorted(_pairs_by_move(gone, new), key=len, reverse=True):
        pairs = [(then, now) for then, now in pairs if then in gone and now in new]
        same = [(then, now) for then, now in pairs if gone[then].is_of(new[now])]
        # The others were replaced since. If they are the most, they only share their names.
        for then, at in pairs if 2 * len(same) >= len(pairs) else same:
            found[str(then)] = str(at)
            del gone[then], new[at]
    return found


def moved_with(path: str, move: Move) -> Path:
    """Where a path lies if it has kept its way from the folder that moved."""
    then, now = move
    # On Windows there is no way to another drive.
    if then == now or Path(path).drive != then.drive:
        return Path(path)
    return Path(os.path.normpath(now / os.path.relpath(path, then)))


def _pairs_by_move(gone: Mapping[Path, Entry], new: Mapping[Path, Stamp]) -> list[list[Move]]:
    """For each move that some photo has made, all the paths that it would join."""
    origins: dict[Path, dict[Path, None]] = defaultdict(dict)
    for then, now in _twins(gone, new):
        while then.name and then.name == now.name:
            then, now = then.parent, now.parent
        origins[now][then] = None

    pairs: dict[Move, list[Move]] = defaultdict(list)
    for photo in new:
        for now in photo.parents:
            for then in origins.get(now, ()):
                if (old := then / photo.relative_to(now)) in gone:
                    pairs[then, now].append((old, photo))
    return list(pairs.values())


def _twins(gone: Mapping[Path, Entry], new: Mapping[Path, Stamp]) -> Iterator[Move]:
    """Photos of one name, size and time. Where several are alike, they pair up in order."""
    waiting: dict[tuple[str, Stamp | None], list[Path]] = defaultdict(list)
    for then, entry in sorted(gone.items(), reverse=True):
        stamp = None if entry.size is None else Stamp(entry.size, entry.time).to_the_second()
        waiting[then.name, stamp].append(then)
    for now, stamp in sorted(new.items()):
        if alike := waiting.get((now.name, stamp.to_the_second())) or waiting.get((now.name, None)):
            yield alike.pop(), now
