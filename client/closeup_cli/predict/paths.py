"""Keeps what `closeup predict` writes apart from what it reads."""

import os
from collections.abc import Iterable
from pathlib import Path

from closeup_server.files.photo_files import has_image_suffix, holds_image

CROP = ".crop.jpg"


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
