"""The crops that the server would cut from a photo, for a build that learns from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from closeup_runtime.cascade import frames, routes, windows
from closeup_runtime.contract.document import Detection
from closeup_runtime.settings import Size
from closeup_runtime.tensors import Array
from closeup_server.build import local_cascade, pipelines
from closeup_server.plan.cascade_plan import Plan

_GRID = 16


class Crop(NamedTuple):
    of: Detection
    tensor: Array  # The classifier's input, normalised, as a batch of one.
    shown: float  # The share of it that lies inside the photo.


class ServedCrops:
    """For one classifier. A file that the server would refuse raises its RequestError."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._own = own = plan.classifiers[name]
        self._cascade = local_cascade.LocalCascade(plan, own.route.part)
        self._crop = local_cascade.load(pipelines.crop(own, folds_normalisation=False))

    def whole(self, file: bytes) -> Array:
        """The classifier's input for a picture that is a crop already."""
        photo, frame = self._cascade.read(file)
        return self._sampled(frame, windows.onto_all(photo.size_hw, self._own.fitting))

    def found(self, file: bytes) -> Iterator[Crop]:
        """Of each object that the classifier would see, in the order of the result."""
        photo, frame = upload = self._cascade.read(file)
        objects = self._cascade.search(upload).objects
        views = routes.views("", self._own.route, self._own.fitting, objects, photo.size_hw)
        return (
            Crop(x.of, self._sampled(frame, x.window), _shown(x.window, photo.size_hw))
            for x in views
        )

    def _sampled(self, frame: Array, window: windows.Window) -> Array:
        (crops,) = self._crop({"FRAME": frame, **frames.describing([window], self._own.fitting)})
        tensor: Array = crops[0]
        return tensor


def _shown(window: windows.Window, photo_hw: Size) -> float:
    grid = (np.indices((_GRID, _GRID)).reshape(2, -1).T + 0.5) / _GRID
    points = windows.to_photo((grid * window.size_hw + window.corner)[:, ::-1], window)
    return float(((points >= 0) & (points <= photo_hw[::-1])).all(axis=1).mean())
