"""Blurs one image, and writes a job's blurred photos."""

import filecmp
import io
import os
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

from closeup import Client, CloseupError, Result
from closeup._drawing.objects import require_size
from closeup._images import file_of, picture_of, rgb_pixels
from closeup._outputs import destinations
from closeup._outputs.blur import fill
from closeup._outputs.blur.search import BlurSearch
from closeup._outputs.guard import Outputs, OverwriteError, mark_for, origin, replacing
from closeup._transport.calls import plain_parameters
from closeup._types import Array, FileSource, ImageSource, Picture
from closeup.photos import paths
from closeup.photos.inputs import STANDARD_INPUT, Inputs
from closeup_runtime.uploads import pictures

# A phone's JPEG with a second picture in it is an MPO. Pillow can't write HEIC.
_WRITTEN_AS = {"MPO": "JPEG", "HEIF": "JPEG"}
_QUALITY: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 92},
    "WEBP": {"quality": 92},
    "AVIF": {"quality": 85},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}


@overload
def blur(client: Client, image: Array, *, rgb: bool = False, **parameters: Any) -> Array: ...
@overload
def blur(client: Client, image: FileSource | Picture, **parameters: Any) -> Picture: ...
def blur(
    client: Client, image: ImageSource, *, rgb: bool = False, **parameters: Any
) -> Array | Picture:
    """Returns a copy in which the cascade's objects are hidden, or its parts if it has any.

    An array gives an array, and anything else an upright PIL image without metadata.
    The other keywords are the parameters of `Client.predict`.

    >>> blur(client, "street.jpg", classes=["person"]).save("hidden.jpg")
    """
    search = BlurSearch(client, client.describe(), plain_parameters(parameters))
    picture = _bare(picture_of(image, rgb))
    fill.hide(picture, search.boxes(picture))
    # Swapping the channels of RGB makes BGR.
    return rgb_pixels(np.asarray(picture), rgb) if isinstance(image, np.ndarray) else picture


class BlurredFolder:
    """Gives each photo a blurred copy with its relative path and its format."""

    def __init__(self, folder: Path, search: BlurSearch, inputs: Inputs, outputs: Outputs) -> None:
        self._folder, self._search, self._inputs, self._outputs = folder, search, inputs, outputs
        tops = {*inputs.folders, *(each.parent for each in inputs.photos)}
        self._root = os.path.commonpath(list(map(paths.absolute, tops)))

    def write(self, photo: Path, result: Result) -> None:
        if self._inputs.stamp(photo) != self._inputs.stamps[paths.absolute(photo)]:
            raise CloseupError("it has changed since the job began")
        file = file_of(self._inputs.source(photo))
        picture, stored = _bare(picture_of(file)), pictures.identify(io.BytesIO(file), None)
        require_size(picture.size, (result.width, result.height))
        boxes = self._search.boxes(picture, result)
        kind = _WRITTEN_AS.get(stored.format or "", stored.format or "")
        if stored.has_transparency_data and kind != "JPEG":
            picture = _with_alpha_of(stored, picture)
        fill.hide(picture, boxes)
        options = _QUALITY.get(kind, {}) | mark_for(kind, origin(photo))
        # The colour profile says how to show the pixels, and nothing about the scene.
        if stored.mode in ("RGB", "RGBA") and (profile := stored.info.get("icc_profile")):
            options["icc_profile"] = profile
        self._save(picture, photo, self._path_for(photo, stored.format, kind), kind, options)

    def _path_for(self, photo: Path, stored_kind: str | None, kind: str) -> Path:
        if photo == STANDARD_INPUT:
            return self._folder / f"stdin.{kind.lower()}"
        path = self._folder / Path(paths.absolute(photo)).relative_to(self._root)
        return path.with_name(f"{path.name}.jpg") if stored_kind == "HEIF" else path

    def _save(
        self, picture: Image.Image, photo: Path, path: Path, kind: str, options: dict[str, Any]
    ) -> None:
        with destinations.writing_one_of_many(self._folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                picture.save(partial, kind, **options)
                is_free = not os.path.lexists(path) or self._outputs.owns(path, origin(photo))
                # Most formats have no mark, so there only the very same file counts as ours.
                if not is_free and not filecmp.cmp(partial, path, shallow=False):
                    raise OverwriteError(f"{path} is another file. Delete it first.")


def _bare(picture: Image.Image) -> Image.Image:
    """A copy of the pixels alone. Pillow would save some of an image's `info` with it."""
    return Image.frombytes(picture.mode, picture.size, picture.tobytes())


def _with_alpha_of(stored: Image.Image, picture: Image.Image) -> Image.Image:
    """Keeps the transparency, and clears the colours that it had kept out of sight."""
    alpha = pictures.upright_rgb(stored.convert("RGBA").getchannel("A")).getchannel("R")
    picture.paste(0, mask=alpha.point(lambda level: 255 * (level == 0)))
    picture.putalpha(alpha)
    return picture
