"""Guards the user's files. Every job asks here before it writes.

No output replaces a file that the run reads, or a photo or video that Closeup did not write.
Any other file that isn't text, such as a camera's raw file or a model, is kept as a photo is.

Closeup knows its own pictures and videos by a mark inside them, never by their names:

    JPEG   the comment             `Outputs.save_picture` writes it
    PNG    the text "Software"     the same, or `figure.savefig(path, metadata=PNG_METADATA)`
    MP4    the encoder's name      `container.metadata.update(MP4_METADATA)`, before any frame

The mark is "Closeup 1", where 1 is its format, and then a picture's `origin` if it has one.
What earlier releases wrote has no mark, and can't be told from a user's own work. So it is kept:
a name that the user gave is refused, and a name that Closeup chooses passes on to the next.
"""

import hashlib
import mimetypes
import os
import re
import secrets
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import unquote, urlsplit

from closeup import CloseupError

if TYPE_CHECKING:
    from PIL import Image

_MARK = "Closeup 1"
PNG_METADATA = {"Software": _MARK}
# Unlike a comment, this tag is not passed on to a video that FFmpeg makes from ours.
MP4_METADATA = {"encoding_tool": _MARK}

# Control characters, or the start of a picture or a video that may have none.
_NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x1a]|\A(\xff\xd8|P[1-7]\s+[#\dW]|YUV4MPEG2)")
_UTF16_STARTS = (b"\xff\xfe", b"\xfe\xff")
_MP4_MARK = re.compile(rb"\xa9too.{16}" + re.escape(_MARK.encode()), re.DOTALL)


class OverwriteError(CloseupError):
    """An output would replace a file that must be kept."""


class Outputs:
    """Decides which files one run may replace.

    `reads` names every file that the run reads, as a path or a `file:` URL. For a playlist, name
    its entries too. Links, hard links and other spellings of those files are found here.
    None, a stream's URL and a missing file are passed over.
    """

    def __init__(self, reads: Iterable[str | os.PathLike[str] | None] = ()) -> None:
        self._reads = [os.fspath(each) for each in reads if each is not None]

    def check(self, *paths: Path | None) -> None:
        """Raises OverwriteError unless all of these may be written. Call it before any work."""
        seen: set[object] = set()
        for path in filter(None, paths):
            if self.is_read(path):
                raise OverwriteError(
                    f"Writing to {path} would overwrite a file that this run reads. "
                    "Give another name."
                )
            if not _is_text_or_absent(path) and origin_in(path) is None:
                raise OverwriteError(
                    f"Writing to {path} would overwrite a photo, a video or other data that "
                    "lacks Closeup's mark. Give another name, or delete that file first."
                )
            if (place := _identity(path) or os.path.realpath(path)) in seen:
                raise OverwriteError(f"Two outputs would be written to {path}. Give two names.")
            seen.add(place)

    def is_read(self, path: Path) -> bool:
        """Whether the run reads this file, under any name."""
        identity = _identity(path)
        return identity is not None and identity in self._identities

    def is_read_through(self, link: Path) -> bool:
        """Whether the run reads a file by way of this very link, and so needs it."""
        return _place(link) in self._links

    def owns(self, path: Path, origin: str = "") -> bool:
        """Whether Closeup made this file from that origin, and the run may replace or remove it."""
        return origin_in(path) == origin and not self.is_read(path)

    def save_picture(
        self, picture: "Image.Image", names: Iterable[Path], origin: str = "", quality: int = 95
    ) -> Path:
        """Saves a marked picture under the first name that is free or that `owns` allows.

        Returns that name, or raises OverwriteError if there is none. A name that ends in .png
        gets a PNG, and any other a JPEG. Runs that share a folder never take the same name.
        """
        path = None
        for path in names:
            if os.path.lexists(path) and not self.owns(path, origin):
                continue
            with suppress(FileExistsError), replacing(path) as partial:
                kind = "PNG" if path.suffix.lower() == ".png" else "JPEG"
                picture.save(partial, kind, quality=quality, **mark_for(kind, origin))
                if not self.owns(path, origin):
                    # Raises if another run has taken the name meanwhile.
                    path.touch(exist_ok=False)
                return path
        raise OverwriteError(f"Writing to {path} would overwrite a picture that must be kept.")

    @cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        # Only when an output exists already, since a job may read a million photos.
        return {_identity(path) for each in self._reads for path in _spellings(each)}

    @cached_property
    def _links(self) -> set[Path]:
        return {_place(x) for each in self._reads for x in _spellings(each) if os.path.islink(x)}  # noqa: PTH114


def origin(source: str | os.PathLike[str]) -> str:
    """A digest that tells one photo's or video's pictures from those of another of its name.

    Give a file as a Path, and a stream as its name without secrets.
    """
    place = source if isinstance(source, str) else os.path.realpath(source)
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


def mark_for(kind: str, origin: str) -> dict[str, Any]:
    """The options with which Pillow saves a mark in a file of this format, if it can have one."""
    from PIL.PngImagePlugin import PngInfo

    (text := PngInfo()).add_text("Software", mark := f"{_MARK} {origin}".rstrip())
    options: dict[str, dict[str, Any]] = {"PNG": {"pnginfo": text}, "JPEG": {"comment": mark}}
    return options.get(kind, {})


def origin_in(path: Path) -> str | None:
    """The origin in a file's mark. It is "" for a mark without one, and None without a mark."""
    if _identity(path) is None:
        return None
    from PIL import Image

    with suppress(OSError, ValueError, struct.error, Image.DecompressionBombError):
        with path.open("rb") as file:
            if file.read(8)[4:] == b"ftyp":
                return "" if _MP4_MARK.search(_end_of_mp4_index(file)) else None
            info = Image.open(file, formats=["JPEG", "PNG"]).info
        text = info.get("Software") or info.get("comment") or ""
        text = text.decode("latin-1") if isinstance(text, bytes) else text
        if found := re.fullmatch(rf"{_MARK}(?: (\w+))?", text):
            return found[1] or ""
    return None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden name to write to, which becomes `path` if the block ends without an error.

    So no half file stays, and a link at `path` is replaced and not followed. Write a video this
    way too: an MP4 gets its mark only when it is closed.
    """
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file. None for a folder, a pipe, a device or nothing."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _place(link: Path) -> Path:
    return Path(os.path.realpath(link.parent), link.name)


def _spellings(source: str) -> list[Path]:
    if not source.lower().startswith("file:"):
        return [Path(source)]
    # FFmpeg takes the rest as it is, and other programs decode it.
    spellings = [source, source[len("file:") :]]
    with suppress(ValueError):
        spellings.append(unquote(urlsplit(source).path))
    return list(map(Path, spellings))


def _is_text_or_absent(path: Path) -> bool:
    if _identity(path) is None:
        return True
    with path.open("rb") as file:
        start = file.read(64)
    kind = mimetypes.guess_type(f"name{path.suffix}")[0] or ""
    if start and kind.startswith(("image/", "video/")):
        return False
    return start.startswith(_UTF16_STARTS) or not _NOT_TEXT.search(start)


def _end_of_mp4_index(file: BinaryIO) -> bytes:
    """The last bytes of the box `moov`, where FFmpeg puts the tags."""
    start = 0
    while True:
        file.seek(start)
        size, kind, large_size = struct.unpack(">I4sQ", file.read(16))
        size = large_size if size == 1 else size
        if size < 8 or start + size >= 2**62:
            return b""
        if kind == b"moov":
            file.seek(start + max(size - 4096, 0))
            return file.read(min(size, 4096))
        start += size
