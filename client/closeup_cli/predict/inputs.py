"""What `closeup predict` reads: files, folders, patterns and standard input."""

import glob
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from closeup import CloseupError
from closeup_cli.predict.paths import is_crop_in
from closeup_runtime.uploads import signatures
from closeup_server.files import photo_files
from closeup_server.files.text import decode

STANDARD_INPUT = Path("-")
_LINES_TRIED = 100


@dataclass
class Inputs:
    photos: list[Path] = field(default_factory=list)
    skipped: int = 0  # Files in folders that aren't images.
    piped: bytes = b""  # The photo that STANDARD_INPUT stands for.

    def source(self, photo: Path) -> Path | bytes:
        return self.piped if photo == STANDARD_INPUT else photo


def gather(arguments: list[Path], crops_folder: Path | None) -> Inputs:
    def is_new(path: Path) -> bool:
        return not is_crop_in(crops_folder, path)

    inputs, paths = Inputs(), []
    for argument in arguments:
        if argument == STANDARD_INPUT:
            content = sys.stdin.buffer.read()
            listed = _paths_in(content)
            inputs.piped = inputs.piped or (b"" if listed else content)
            paths += listed or [argument]
        else:
            paths += [each for each in _matches(argument) if each == argument or is_new(each)]

    for path in paths:
        photos, others = photo_files.sort_out(path)
        inputs.photos += (each for each in photos if each == path or is_new(each))
        inputs.skipped += others
    if not inputs.photos:
        raise CloseupError(f"There are no image files in {arguments[0]}.")
    if not any(photo == STANDARD_INPUT or os.path.lexists(photo) for photo in inputs.photos):
        raise CloseupError(f"There is no file or folder {inputs.photos[0]}.")
    return inputs


def _matches(argument: Path) -> list[Path]:
    """A quoted pattern, or any pattern on Windows. A file of that very name comes first."""
    if os.path.lexists(argument) or not re.search(r"[*?[]", str(argument)):
        return [argument]
    found = sorted(map(Path, glob.glob(str(argument), recursive=True)))  # noqa: PTH207
    # ** has listed the files below each folder already.
    if "**" in argument.parts:
        found = [each for each in found if not each.is_dir()]
    return [each for each in found if not photo_files.is_ours(each)] or [argument]


def _paths_in(content: bytes) -> list[Path]:
    """A list such as `find` prints, or nothing if this is a photo itself."""
    if signatures.format_of(content):
        return []
    try:
        text = decode(content, otherwise=os.fsdecode)
    except UnicodeDecodeError:
        return []
    # No list of names has these, and nearly every other binary file does.
    if re.search(r"[\x01-\x08]|\0\0", text):
        return []
    entries = re.split(r"\0" if "\0" in text else r"\r?\n", text)
    paths = [Path(each) for each in entries if each.strip(' \t"')]
    # Spaces around a name are part of it only if there is such a file.
    paths = [x if os.path.lexists(x) else Path(str(x).strip().strip('"')) for x in paths]
    is_list = any(
        os.path.lexists(x) or photo_files.has_image_suffix(x) for x in paths[:_LINES_TRIED]
    )
    return paths if is_list else []
