"""Which files are photos."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from closeup_runtime.contract.base_error import CloseupError

_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|mpo|p[bgnp]m|png|tiff?|webp)")
# Keeps a picture from landing on a photo that isn't part of this run.
PICTURE = ".closeup.jpg"
CROP = ".crop.jpg"
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|....ftyp(hei|mif1|avi)|\0\0\0\x0cjP",
    re.DOTALL,
)


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """Each file that is named, and the image files below each folder, except our own pictures."""
    photos = []
    for path in paths:
        if not path.is_dir():
            photos.append(path)
            continue
        found = photos_in(path)
        if not found:
            raise CloseupError(f"There are no image files in {path}.")
        photos += found
    if not any(photo.exists() for photo in photos):
        raise CloseupError(f"There is no file or folder {photos[0]}.")
    return photos


def photos_in(folder: Path) -> list[Path]:
    return sort_out(folder)[0]


def sort_out(folder: Path) -> tuple[list[Path], int]:
    """The photos below a folder, by name or else by content, and the number of other files."""
    photos, others = [], 0
    for path in sorted(folder.rglob("*")):
        # macOS leaves a hidden ._NAME.jpg beside each photo on other file systems.
        if path.name.startswith(".") or is_ours(path) or path.is_dir():
            continue
        # A link whose file is missing is reported as that, later.
        is_file = path.is_file() or not path.exists()
        if (has_image_suffix(path) and is_file) or holds_image(path):
            photos.append(path)
        else:
            others += 1
    return photos, others


def spread(photos: list[Path], most: int) -> list[Path]:
    """An even sample, since a folder is often sorted by class or by time."""
    count = min(len(photos), most)
    return [photos[index * len(photos) // count] for index in range(count)]


def has_image_suffix(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix.lower()))


def starts_as_image(content: bytes) -> bool:
    return bool(_SIGNATURE.match(content))


def holds_image(path: Path) -> bool:
    """TIFF's signature doesn't count: cameras' raw files have it too."""
    try:
        # Opening a pipe would wait for ever.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return starts_as_image(file.read(16))
    except OSError:
        return False


def is_ours(path: Path) -> bool:
    return path.name.endswith(PICTURE)


def is_crop_in(folder: Path | None, path: Path) -> bool:
    if folder is None or not path.name.endswith(CROP):
        return False
    return identity(path.parent.parent) == identity(folder)


def is_input_or_image(path: Path, inputs: Iterable[Path]) -> bool:
    if has_image_suffix(path) or holds_image(path):
        return True
    return path.is_file() and any(each.is_file() and each.samefile(path) for each in inputs)


def key(path: Path) -> str:
    """The same from any working folder."""
    return os.path.abspath(path)  # noqa: PTH100


def identity(path: Path) -> str:
    """The same for two names of one file, also where the file system ignores case."""
    return os.path.realpath(path).casefold()
