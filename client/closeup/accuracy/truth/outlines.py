"""A labelled object's mask: polygons, or COCO's run-length encoding."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from closeup import Mask

_Place = Annotated[float, Field(gt=-1e9, lt=1e9, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0, lt=1 << 32)]


class _Runs(BaseModel):
    size: tuple[_Count, _Count]
    counts: str | list[_Count]


_SEGMENTATION: TypeAdapter[list[list[_Place]] | _Runs] = TypeAdapter(list[list[_Place]] | _Runs)


class Outline(NamedTuple):
    """It is read only if masks are measured, so a bad one keeps no box from being measured."""

    segmentation: Any  # As COCO's JSON has it.
    scale_xy: tuple[float, float] = (1, 1)  # From a polygon's numbers to the photo's pixels.

    def scaled(self, across: float, down: float) -> "Outline":
        return self._replace(scale_xy=(self.scale_xy[0] * across, self.scale_xy[1] * down))

    def encoded(self, height: int, width: int) -> dict[str, Any] | None:
        """As pycocotools compares it, for a photo of this size. None if it is no mask."""
        from pycocotools import mask as coco

        try:
            given = _SEGMENTATION.validate_python(self.segmentation)
            if isinstance(given, _Runs):
                return _resized(given, height, width)
        except (ValidationError, ValueError):
            return None
        points = (np.reshape(x, (-1, 2)) for x in given if len(x) >= 6 and len(x) % 2 == 0)
        # pycocotools walks along every side, however far it leads from the photo.
        reach = 2 * max(height, width)
        polygons = [(x * self.scale_xy).clip(-reach, reach).ravel().tolist() for x in points]
        return dict(coco.merge(coco.frPyObjects(polygons, height, width))) if polygons else None


def _resized(runs: _Runs, height: int, width: int) -> dict[str, Any]:
    """Raises ValueError unless the runs fill their size, which pycocotools takes on trust."""
    from pycocotools import mask as coco

    (rows, columns), counts = runs.size, runs.counts
    if not 0 < rows * columns < 1 << 30 or abs(columns * height / (rows * width) - 1) > 0.02:
        raise ValueError("it is for a photo of another shape")
    if isinstance(counts, list):
        counts = coco.frPyObjects(runs.model_dump(), rows, columns)["counts"].decode()
    mask = Mask(size=runs.size, counts=str(counts))
    mask.run_lengths()
    if runs.size == (height, width):
        return mask.to_dict()
    pixels = Image.fromarray(mask.to_array()).resize((width, height), Image.Resampling.NEAREST)
    return dict(coco.encode(np.asfortranarray(pixels, np.uint8)))
