"""Any image that the SDK takes, as a file to send or as upright pixels."""

import io
import os
import struct
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from closeup._errors import UnusableImageError
from closeup._types import Array, ImageSource
from closeup_runtime.uploads import pictures

# A larger bitmap would pass the server's default limit of 64 MiB.
_MOST_BITMAP_BYTES = 60 << 20
_BITMAP_HEADER = struct.Struct("<2sI4xIIiiHH24x")


def file_of(image: ImageSource, rgb: bool = False, jpeg_quality: int | None = None) -> bytes:
    """A file goes as it is. Pixels go without loss, unless there is a `jpeg_quality`."""
    if jpeg_quality is not None and not 1 <= jpeg_quality <= 100:
        raise ValueError(f"jpeg_quality must be from 1 to 100, not {jpeg_quality}")
    if not isinstance(image, np.ndarray | Image.Image):
        return _read(image)
    width, height = image.size if isinstance(image, Image.Image) else _checked(image).shape[1::-1]
    if jpeg_quality is not None:
        return _saved(picture_of(image, rgb), "JPEG", quality=jpeg_quality)
    if 3 * width * height > _MOST_BITMAP_BYTES:
        return _saved(picture_of(image, rgb), "PNG", compress_level=1)
    if isinstance(image, np.ndarray):
        return _bitmap(_checked(image), rgb)
    return _saved(picture_of(image), "BMP")


def rgb_pixels(image: ImageSource, rgb: bool = False) -> Array:
    if not isinstance(image, np.ndarray):
        return np.asarray(picture_of(image))
    pixels = np.empty((*_checked(image).shape[:2], 3), np.uint8)
    _copy_channels(_checked(image), pixels, swap=not rgb)
    return pixels


def picture_of(image: ImageSource, rgb: bool = False) -> Image.Image:
    """An image as the server sees it, upright and RGB. It may be `image` itself."""
    if isinstance(image, np.ndarray):
        return Image.fromarray(rgb_pixels(image, rgb))
    source = image if isinstance(image, Image.Image) else _read(image)
    if isinstance(source, Image.Image) and 0 in source.size:
        raise UnusableImageError.because("it has no pixels")
    try:
        if isinstance(source, Image.Image):
            return pictures.upright_rgb(source)
        return pictures.decode(source)
    except UnidentifiedImageError:
        raise UnusableImageError.because("Pillow doesn't know this kind of file") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise many kinds.
        raise UnusableImageError.because(f"Pillow can't read it: {error}") from error


def _read(image: object) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read") and isinstance(image.read(0), bytes):
        return bytes(image.read())
    hint = {
        "NoneType": "; cv2.imread() gives None for a file that it can't read",
        "Tensor": "; use .permute(1, 2, 0).numpy() on a UINT8 tensor, and pass rgb=True",
        "list": "; for several images there is predict_many()",
    }.get(type(image).__name__, "")
    raise TypeError(
        "image must be a path, the bytes of an image file, a file opened with 'rb', a PIL image "
        f"or a NumPy array, not {type(image).__name__}{hint}"
    )


def _checked(array: Array) -> Array:
    """The array as height, width and channels. Raises if it can't be an image."""
    shape = array.shape
    if array.dtype != np.uint8:
        remedy = {
            "f": "(image * 255).round().astype('uint8') if its values are from 0 to 1, "
            "and otherwise image.round().astype('uint8')",
            "b": "image.astype('uint8') * 255",
        }.get(array.dtype.kind, "image.astype('uint8')")
        remedy = "(image >> 8).astype('uint8')" if array.dtype == np.uint16 else remedy
        raise UnusableImageError.because(f"the array is {array.dtype}, not uint8; use {remedy}")
    if not array.size:
        raise UnusableImageError.because(f"the array is empty, with the shape {shape}")
    if array.ndim == 2 or (array.ndim == 3 and shape[2] in (1, 3, 4)):
        return np.atleast_3d(array)
    if array.ndim == 3 and shape[0] in (1, 3, 4):
        remedy = "its channels come first; use image.transpose(1, 2, 0)"
    elif array.ndim == 1:
        remedy = "if it holds an encoded file, use image.tobytes()"
    elif array.ndim == 4:
        remedy = "use image[0], or predict_many() for a batch"
    else:
        remedy = "it must be (height, width), with 1, 3 or 4 channels after that"
    raise UnusableImageError.because(f"the array has the shape {shape}: {remedy}")


def _copy_channels(source: Array, target: Array, swap: bool) -> None:
    """Drops alpha and spreads grey. NumPy copies whole channels faster than it reverses them."""
    if source.shape[2] == 3 and source.strides[1:] == (3, 1) and not swap:
        target[:] = source
        return
    order = (0, 0, 0) if source.shape[2] == 1 else (2, 1, 0) if swap else (0, 1, 2)
    for index, channel in enumerate(order):
        target[..., index] = source[..., channel]


def _bitmap(array: Array, rgb: bool) -> bytes:
    """An array as a BMP file, whose rows are BGR, so an OpenCV frame needs only copying."""
    height, width, _ = array.shape
    start, stride = _BITMAP_HEADER.size, (3 * width + 3) // 4 * 4
    file = np.empty(start + height * stride, np.uint8)
    _BITMAP_HEADER.pack_into(file.data, 0, b"BM", len(file), start, 40, width, height, 1, 24)
    rows = file[start:].reshape(height, stride)[::-1]
    rows[:, 3 * width :] = 0
    _copy_channels(array, rows[:, : 3 * width].reshape(height, width, 3), swap=rgb)
    return file.tobytes()


def _saved(picture: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()
