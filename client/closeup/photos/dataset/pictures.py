"""A photo as a file in which every tool sees the pixels that the detector saw."""

import io
import re
import unicodedata
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from closeup import Result
from closeup._drawing.objects import require_size
from closeup._images import picture_of
from closeup_runtime.uploads import jpeg, layouts, pictures, signatures
from closeup_server.files.label_folders import shortened

_LOSSY = ("JPEG", "HEIF", "AVIF", "WEBP")
# The frame headers of the JPEG files that a browser can show: baseline, extended and progressive.
_USUAL_FRAMES = {b"\xff\xc0", b"\xff\xc1", b"\xff\xc2"}


def portable(file: bytes, result: Result) -> tuple[bytes, str]:
    """An upright JPEG or PNG, and its suffix. A file that is one already keeps its bytes."""
    kind, size = signatures.format_of(file), (result.width, result.height)
    suffix = ".jpg" if kind in _LOSSY else ".png"
    if kind in ("JPEG", "PNG") and _is_plain(file, size):
        return file, suffix
    picture = picture_of(file)
    require_size(picture.size, size)
    picture.info = {}
    saved = io.BytesIO()
    picture.save(saved, "JPEG" if kind in _LOSSY else "PNG", quality=95, subsampling=0)
    return saved.getvalue(), suffix


def stem_for(photo: Path, ascii_only: bool) -> str:
    """The photo's name, with only what can stand in a list of files and on any file system."""
    stem = unicodedata.normalize("NFC", photo.stem)
    stem = re.sub(r"[^\w-]+", "_", stem, flags=re.ASCII if ascii_only else 0)
    return shortened(stem.lstrip("-")) or "stdin"


def _is_plain(file: bytes, size_wh: tuple[int, int]) -> bool:
    try:
        image = Image.open(io.BytesIO(file), formats=["JPEG", "PNG"])
    except (UnidentifiedImageError, Image.DecompressionBombError):
        return False
    if image.format == "PNG":
        is_usual = not layouts.has_16_bits(image) and not getattr(image, "is_animated", False)
    else:
        # Ultralytics rewrites a JPEG that has anything after its end.
        is_usual = file.endswith(jpeg.END) and not _USUAL_FRAMES.isdisjoint(jpeg.markers(file))
    is_opaque = image.mode in ("RGB", "L") and not image.has_transparency_data
    return is_usual and is_opaque and image.size == size_wh and pictures.orientation(image) == 1
