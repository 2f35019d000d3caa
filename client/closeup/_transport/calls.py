"""Turns a method's arguments into what the protocol carries."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from closeup._errors import UnusableImageError
from closeup._images import rgb_pixels
from closeup._types import Array, ImageSource
from closeup_runtime.contract.parameters import FOR_A_PHOTO

_PARAMETERS = {each.name for each in FOR_A_PHOTO}
_LISTS = [each.name for each in FOR_A_PHOTO if each.kind in ("labels", "classifiers")]
_DATATYPES = {"object": "BYTES", "uint8": "UINT8", "int32": "INT32"}
# A request for crops stays under the 64 MiB that Triton and most proxies take over HTTP.
_CROPS_IN_A_REQUEST = 256
_CROP_BYTES_IN_A_REQUEST = 32 << 20


@dataclass(frozen=True)
class Call:
    model_suffix: str
    inputs: Mapping[str, Array]
    parameters: dict[str, str]


def for_photo(file: bytes, parameters: dict[str, str]) -> Call:
    return Call("", {"IMAGE": np.array([[file]], dtype=object)}, parameters)


def for_description() -> Call:
    return for_photo(b"", {"describe": "true"})


def for_crops(
    crops: Iterable[ImageSource],
    rgb: bool,
    classifier: str | None,
    top_k: int | None = None,
    min_score: float | None = None,
) -> list[Call]:
    _refuse_one_image(crops)
    encoded = _encoded({"classifier": classifier, "top_k": top_k, "min_score": min_score})
    calls = []
    group: list[Array] = []
    size = 0
    for index, crop in enumerate(crops):
        try:
            pixels = rgb_pixels(crop, rgb)
        except UnusableImageError as error:
            raise UnusableImageError(f"{error} (crop {index})") from None
        size += pixels.size
        if group and (len(group) == _CROPS_IN_A_REQUEST or size > _CROP_BYTES_IN_A_REQUEST):
            calls.append(_crops_call(group, encoded))
            group, size = [], pixels.size
        group.append(pixels)
    return [*calls, _crops_call(group, encoded)] if group else calls


def _crops_call(crops: list[Array], parameters: dict[str, str]) -> Call:
    inputs = {
        "PIXELS": np.concatenate([crop.ravel() for crop in crops])[np.newaxis],
        "SIZES": np.array([[crop.shape[:2] for crop in crops]], np.int32),
    }
    return Call("_crops", inputs, parameters)


def tensors_for(infer_input: Any, call: Call) -> list[Any]:
    """A call's inputs as `infer_input`, which is either protocol's InferInput."""
    return [
        infer_input(name, list(each.shape), _DATATYPES[each.dtype.name]).set_data_from_numpy(each)
        for name, each in call.inputs.items()
    ]


def photo_parameters(**parameters: object) -> dict[str, str]:
    for key in parameters:
        if key not in _PARAMETERS and "." not in key:
            raise TypeError(f"predict() got an unexpected keyword argument {key!r}")
    return _encoded(parameters)


def plain_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are given, as the JSON values that a progress file keeps."""
    given = {key: value for key, value in parameters.items() if value is not None}
    given |= {x: [given[x]] for x in _LISTS if isinstance(given.get(x), str)}
    text = json.dumps(given, default=lambda x: x.tolist() if hasattr(x, "tolist") else sorted(x))
    photo_parameters(**(plain := dict(json.loads(text))))
    return plain


def many_parameters(
    images: object, concurrency: int, parameters: Mapping[str, object]
) -> dict[str, str]:
    _refuse_one_image(images)
    if concurrency < 1:
        raise ValueError(f"concurrency must be 1 or more, not {concurrency}")
    return photo_parameters(**parameters)


def _refuse_one_image(images: object) -> None:
    """Raises for one image: a path would pass for its letters, and an array for its rows."""
    is_pixels = isinstance(images, np.ndarray) and images.dtype.kind in "uif" and images.ndim < 4
    if is_pixels or isinstance(images, str | bytes | os.PathLike | Image.Image):
        raise TypeError("This takes a list of images. Write [image] for a single one.")


def _encoded(parameters: Mapping[str, object]) -> dict[str, str]:
    """The given parameters as text, the one type that every Triton passes on."""
    return {key: _encode(key, value) for key, value in parameters.items() if value is not None}


def _encode(key: str, value: object) -> str:
    if not isinstance(value, Iterable) or isinstance(value, str):
        return str(value).encode(errors="backslashreplace").decode()
    if key == "boxes":
        return json.dumps(list(value), default=_as_list)
    return json.dumps([str(name) for name in value])


def _as_list(value: Any) -> object:
    """Converts NumPy's and PyTorch's rows and numbers for JSON."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"boxes must hold rows of x1, y1, x2, y2, not {type(value).__name__}")
    return value.tolist()
