"""Brings a labelled mask, as polygons or as runs, into the form that pycocotools compares."""

from typing import Annotated, Any

import numpy as np
from PIL import Image
from pycocotools import mask as rle
from pydantic import BaseModel, Field, TypeAdapter

from closeup import Mask
from closeup.accuracy.truth.boxes import Segmentation

_Place = Annotated[float, Field(gt=-1e9, lt=1e9, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0, lt=1 << 32)]


class _Runs(BaseModel):
    size: tuple[_Count, _Count]
    counts: str | list[_Count]


_SHAPES: TypeAdapter[list[list[_Place]] | _Runs] = TypeAdapter(list[list[_Place]] | _Runs)


def encoded(labelled: Segmentation | None, height: int, width: int) -> dict[str, Any] | None:
    """For a photo of this size. None if the label holds no mask."""
    if labelled is None:
        return None
    try:
        given = _SHAPES.validate_python(labelled.given)
        if isinstance(given, _Runs):
            return _resized(given, height, width)
    except ValueError:
        return None
    points = (np.reshape(x, (-1, 2)) for x in given if len(x) >= 6 and len(x) % 2 == 0)
    # pycocotools walks along every side, however far it leads from the photo.
    reach = 2 * max(height, width)
    polygons = [(x * labelled.scale_xy).clip(-reach, reach).ravel().tolist() for x in points]
    return dict(rle.merge(rle.frPyObjects(polygons, height, width))) if polygons else None


def _resized(runs: _Runs, height: int, width: int) -> dict[str, Any]:
    """Raises ValueError unless the runs fill their size, which pycocotools takes on trust."""
    (rows, columns), counts = runs.size, runs.counts
    if not 0 < rows * columns < 1 << 30 or abs(columns * height / (rows * width) - 1) > 0.02:
        raise ValueError("it is for a photo of another shape")
    if isinstance(counts, list):
        counts = rle.frPyObjects(runs.model_dump(), rows, columns)["counts"].decode()
    mask = Mask(size=runs.size, counts=str(counts))
    mask.run_lengths()
    if runs.size == (height, width):
        return mask.to_dict()
    pixels = Image.fromarray(mask.to_array()).resize((width, height), Image.Resampling.NEAREST)
    return dict(rle.encode(np.asfortranarray(pixels, np.uint8)))
