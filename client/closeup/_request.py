"""Turns the arguments of `predict` into what the protocol carries."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

ImageSource = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO


def read_image(image: ImageSource) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "read"):
        content: object = image.read(0)
        if isinstance(content, bytes):
            return image.read()
    raise TypeError(
        "image must be a path, the bytes of an image file, or a file opened with 'rb', "
        f"not {type(image).__name__}"
    )


def encode_parameters(parameters: Mapping[str, object]) -> dict[str, str]:
    """All as text, the one type that every Triton passes on."""
    return {key: _encode(value) for key, value in parameters.items() if value is not None}


def _encode(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return json.dumps([str(name) for name in value])
    return str(value)
