"""Keeps what a job writes apart from what it reads."""

import os
from pathlib import Path

from closeup_server.files.photo_files import is_crop


def is_crop_in(folder: Path | None, path: Path) -> bool:
    return bool(folder and is_crop(path) and identity(path.parent.parent) == identity(folder))


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def absolute(path: Path) -> str:
    """A path's text, which is the same from any working folder."""
    return os.path.abspath(path)  # noqa: PTH100


def identity(path: Path) -> str:
    """A text that two names of one file share, also where the file system ignores case."""
    return os.path.realpath(path).casefold()
