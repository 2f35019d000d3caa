"""Finds the photos that a file names, even by their paths on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

Ending = tuple[str, ...]

# Label Studio writes /data/local-files/?d=PATH.
_SEPARATOR = re.compile(r"[/\\]|\?d=")
_SIGNED_URL = re.compile(r"^(https?://[^?]*)\?(?!d=).*")


def locate(names: Iterable[str], folder: Path, photos: list[Path]) -> dict[str, Path]:
    """Finds the photo for each name that has one. ValueError if it is in doubt which.

    A name is a path from `folder`, or else shares its longest ending with one of `photos`.
    """
    paths = {name: folder / name.replace("\\", "/") for name in names}
    # Path.is_file raises for a name that is too long.
    found = {x: Path(os.path.normpath(y)) for x, y in paths.items() if os.path.isfile(y)}  # noqa: PTH113
    by_ending = defaultdict(list)
    for photo in photos:
        parts = _parts(os.path.abspath(photo))  # noqa: PTH100
        for start in range(len(parts)):
            by_ending[parts[start:]].append(photo)

    claims: dict[Path, list[tuple[int, str]]] = defaultdict(list)
    for name in paths:
        if name not in found and (ending := _longest_ending(name, folder, by_ending)):
            claims[by_ending[ending][0]].append((-len(ending), name))
    taken = set(found.values())
    for photo, claimed in claims.items():
        (length, name), *others = sorted(claimed)
        if photo in taken:
            continue
        if others and others[0][0] == length:
            raise ValueError(f"both {name!r} and {others[0][1]!r} could be {photo}.")
        found[name] = photo
    return found


def _longest_ending(name: str, folder: Path, by_ending: dict[Ending, list[Path]]) -> Ending | None:
    for parts in (_parts(name), _parts(unquote(_SIGNED_URL.sub(r"\1", name)))):
        start = next((at for at in range(len(parts)) if parts[at:] in by_ending), None)
        if start is None:
            continue
        ending = parts[start:]
        first, *others = by_ending[ending]
        # day/1.jpg is not night/1.jpg, if there is a folder day/ too.
        above = first.relative_to(folder).parents[len(ending) : len(ending) + 1]
        siblings = (folder / each / parts[start - 1] for each in above)
        if start and parts[start - 1].strip(".") and any(map(os.path.isdir, siblings)):
            return None
        if others:
            raise ValueError(f"{name!r} could be {first} or {others[0]}.")
        return ending
    return None


def _parts(path: str) -> Ending:
    """Splits a path, folded because Windows ignores case and macOS stores accents otherwise."""
    return tuple(filter(None, _SEPARATOR.split(unicodedata.normalize("NFC", path).casefold())))
