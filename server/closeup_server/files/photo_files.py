"""Which files below a folder are photos."""

import logging
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from closeup_runtime.contract.base_error import CloseupError
from closeup_server.files.file_kinds import has_image_suffix as has_image_suffix
from closeup_server.files.file_kinds import holds_image as holds_image
from closeup_server.files.file_kinds import holds_video

# The error is for a file or a folder that can't be looked into.
Kind = Literal["photo", "video", "other", "hidden", "ours"] | OSError

# These keep what Closeup writes from landing on a photo, and from being taken for one.
PICTURE = ".closeup.jpg"
CROP, TRANSPARENT_CROP = ".crop.jpg", ".crop.png"
CROP_SUFFIXES = f"(?:{re.escape(CROP)}|{re.escape(TRANSPARENT_CROP)})"
SORTED_MARK = ".closeup-sorted"
_CROP_NAME = re.compile(rf".*\.\d+_*{CROP_SUFFIXES}", re.DOTALL)
# Thumbnails and bins of Windows, macOS and network drives, which they hide by other means.
_SYSTEM_FOLDERS = (
    *("$RECYCLE.BIN", "System Volume Information", "__MACOSX", "lost+found"),
    *("@eaDir", "#recycle", "#snapshot", "@Recycle"),
)

Photo = TypeVar("Photo")

log = logging.getLogger(__name__)


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """As `sort_out` for each path, each photo once.

    It raises for a folder without photos, and if none exists.
    """
    photos: dict[str, Path] = {}
    place = places()
    for path in paths:
        found, _ = sort_out(path)
        if not found:
            raise CloseupError(f"There are no image files in {path}.")
        for photo in found:
            photos.setdefault(place(photo), photo)
    if not any(map(os.path.exists, photos.values())):
        raise CloseupError(f"There is no file or folder {next(iter(photos.values()))}.")
    return list(photos.values())


def sort_out(named: Path) -> tuple[list[Path], int]:
    """The photos that a path stands for, and the number of other visible files below it.

    A file stands for itself. What can't be read is left out with a warning.
    """
    if not os.path.isdir(named):  # noqa: PTH112
        return [named], 0
    kinds = walk(named)
    for path, kind in kinds.items():
        if isinstance(kind, OSError):
            log.warning("Leaving out %r: %s", str(path), kind.strerror)
    photos = [path for path, kind in kinds.items() if kind == "photo"]
    return photos, sum(kind in ("video", "other") for kind in kinds.values())


def walk(folder: Path) -> dict[Path, Kind]:
    """Every file below a folder, in order. A photo is known by its name or else by its content.

    Links are followed last, so that a folder with two names goes by its own, and only once.
    """
    kinds: dict[Path, Kind] = {}
    seen = set(map(str, Path(os.path.realpath(folder)).parents))
    todo: deque[tuple[Path, Kind | None]] = deque([(folder, None)])
    while todo:
        current, inherited = todo.popleft()
        if (real := os.path.realpath(current)) in seen:
            continue
        if not inherited:
            seen.add(real)
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError as error:
            kinds[current] = inherited or error
            continue
        for entry in entries:
            path = current / entry.name
            passed_over = inherited or ("hidden" if is_hidden(entry.name) else None)
            if entry.is_dir(follow_symlinks=False):
                todo.appendleft((path, passed_over or _as_sorted(path)))
            elif passed_over:
                kinds[path] = passed_over
            elif entry.is_symlink() and os.path.isdir(path):  # noqa: PTH112
                todo.append((path, _as_sorted(path)))
            else:
                kinds[path] = _kind_of(path)
    return _without_earlier_crops(folder, dict(sorted(kinds.items())))


def kinds_below(folder: Path, files: Iterable[Path]) -> dict[Path, Kind]:
    """For the matches of a pattern, which are photos unless Closeup wrote them."""
    is_sorted = cache(lambda parent: parent != folder and _as_sorted(parent))
    kinds: dict[Path, Kind] = {}
    for path in files:
        between = path.parents[: len(path.parts) - len(folder.parts)]
        kinds[path] = "ours" if is_ours(path) or any(map(is_sorted, between)) else "photo"
    return _without_earlier_crops(folder, kinds)


def places() -> Callable[[Path], str]:
    """Gives the same text for any two ways to a file's name. A link has a place of its own."""
    real = cache(os.path.realpath)
    return lambda path: os.path.join(real(path.parent), path.name)  # noqa: PTH118


def spread(photos: list[Photo], most: int) -> list[Photo]:
    """An even sample, since a folder is often sorted by class or by time."""
    count = min(len(photos), most)
    return [photos[index * len(photos) // count] for index in range(count)]


def is_ours(path: Path) -> bool:
    return path.name.endswith(PICTURE)


def is_crop(path: Path) -> bool:
    return bool(_CROP_NAME.fullmatch(path.name))


def is_hidden(name: str) -> bool:
    # macOS leaves a hidden ._NAME.jpg beside each photo on other file systems.
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _as_sorted(folder: Path) -> Kind | None:
    return "ours" if os.path.lexists(folder / SORTED_MARK) else None


def _kind_of(path: Path) -> Kind:
    if is_ours(path):
        return "ours"
    try:
        is_file = stat.S_ISREG(path.stat().st_mode)
    except OSError as error:
        # Without a suffix it may be a link to a folder, on a disk that isn't there.
        return "photo" if has_image_suffix(path) else "other" if path.suffix else error
    if has_image_suffix(path) and is_file:
        return "photo"
    return "video" if holds_video(path) else "photo" if holds_image(path) else "other"


def _without_earlier_crops(folder: Path, kinds: dict[Path, Kind]) -> dict[Path, Kind]:
    """Crops lie in CROPS/LABEL/. They count if `folder` is one of those two, or has only crops."""
    photos = [path for path, kind in kinds.items() if kind == "photo"]
    if not all(map(is_crop, photos)):
        for path in photos:
            if is_crop(path) and len(path.parts) > len(folder.parts) + 2:
                kinds[path] = "ours"
    return kinds
