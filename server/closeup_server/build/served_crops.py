"""The crops that the server would cut from a photo, for a build that learns from them.

The server's own dispatcher runs here, on the very pipelines and graphs that will be served.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from closeup_runtime.cascade import finding, frames, routes, tiles, windows
from closeup_runtime.cascade.dispatch import Dispatcher
from closeup_runtime.cascade.stages import Stages
from closeup_runtime.contract import options
from closeup_runtime.contract.document import Detection
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.decoder import Decoder
from closeup_runtime.models import Role
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array
from closeup_runtime.uploads import images
from closeup_server.build import finders, pipelines
from closeup_server.build.pipelines import Pipeline
from closeup_server.engines.dali import DaliPipeline
from closeup_server.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server.graphs import nms
from closeup_server.graphs.graph import Graph
from closeup_server.machine.cores import usable_cores
from closeup_server.plan import models
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.sizing import size_for

Step = Callable[[Array], Array]


class Crop(NamedTuple):
    of: Detection
    tensor: Array  # The classifier's input, normalised, as a batch of one.


class ServedCrops:
    """For one classifier. A file that the server would refuse raises its RequestError."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._own = own = plan.classifiers[name]
        parts = {x: each for x, each in plan.parts.items() if x == own.route.part}
        self._plan = replace(plan, classifiers={}, parts=parts)
        self._reader = images.Reader(plan.limits)
        self._preprocess = _load(pipelines.preprocess(plan.detector, plan.folds_normalisation))
        self._crop = _load(pipelines.crop(own, folds_normalisation=False))

    def whole(self, file: bytes) -> Array:
        """The classifier's input for a picture that is a crop already."""
        photo = self._reader.for_dali(file)
        return self._sampled(self._frame(photo), windows.onto_all(photo.size_hw, self._own.fitting))

    def found(self, file: bytes) -> Iterator[Crop]:
        """Of each object that the classifier would see, in the order of the result."""
        photo, route = self._reader.for_dali(file), self._own.route
        frame, (settings, dispatcher) = self._frame(photo), self._cascade
        if self._plan.tiles:
            tiles.check(photo.size_hw, self._plan.tiles, settings.limits)
        asked = options.for_a_photo({}, settings)
        objects = dispatcher.photo(photo.file, photo.size_hw, asked, lambda: None)
        views = routes.views(
            "", route, self._own.fitting, objects.objects_of(route.part), photo.size_hw
        )
        return (Crop(each.of, self._sampled(frame, each.window)) for each in views)

    def _frame(self, photo: images.Photo) -> Array:
        try:
            frame, _ = self._preprocess(frames.for_preprocess(photo.file, finding.NO_DETECTOR))
        except RuntimeError as error:
            raise RequestError("image_corrupt", "it can't be decoded") from error
        return frame

    def _sampled(self, frame: Array, window: windows.Window) -> Array:
        (crops,) = self._crop({"FRAME": frame, **frames.describing([window], self._own.fitting)})
        tensor: Array = crops[0]
        return tensor

    @cached_property
    def _cascade(self) -> tuple[Settings, Dispatcher]:
        plan, chains = self._plan, list(finders.chains(self._plan))
        record = models.of(plan, "cpu")
        detector, parts = finders.settings(plan, chains, record, size_for("cpu", 1).detector)
        settings = Settings(plan.name, "", record, detector, {}, plan.limits, parts)
        steps = {each.stage: _steps(each) for each in chains}
        crops = {
            each.stage: _load(pipelines.detector_crop(each.plan, plan.folds_normalisation))
            for each in chains
            if each.stage or plan.tiles
        }

        def infer(
            model: str, inputs: Mapping[str, Any], outputs: Sequence[str], *_: Any, **__: Any
        ) -> dict[str, Array]:
            ((role, stage),) = ((x.role, x.stage) for x in record if x.name == model)
            if role in (Role.FIND, Role.PREPROCESS):
                *frame, tensor = self._preprocess(inputs)
            else:
                frame, tensor = [], crops[stage](inputs)[0][0]
            for step in steps[stage] if role != Role.PREPROCESS else []:
                tensor = step(tensor)
            return dict(zip(outputs, [*frame, tensor], strict=True))

        # One call at a time, since a pipeline can't be shared.
        return settings, Dispatcher(settings, infer, Stages(infer, 1, lambda: 1), None)


def _steps(chain: finders.Chain) -> list[Step]:
    sessions = (
        OnnxRuntimeSession(x.model.SerializeToString(), usable_cores()) for x in chain.graphs
    )
    steps: list[Step] = [partial(_run, each) for each in sessions]
    if (plan := chain.plan).decoder:
        decoder = Decoder(plan.decoder, plan.raw_outputs, plan.source.size_hw, len(plan.labels))
        steps.insert(1, lambda raw: np.stack([decoder.rows(x, nms.MAX_CANDIDATES) for x in raw]))
    return steps


def _run(session: OnnxRuntimeSession, tensor: Array) -> Array:
    return session.run(["OUTPUT"], {Graph.input: tensor})[0]


def _load(pipeline: Pipeline) -> Callable[[Mapping[str, Array]], list[Array]]:
    """It gives each output as a batch of one."""
    with tempfile.TemporaryDirectory() as scratch:
        loaded = DaliPipeline(pipeline.write(Path(scratch), "cpu"), max_batch_size=1, threads=1)

    def run(inputs: Mapping[str, Array]) -> list[Array]:
        whole = {name: np.ascontiguousarray(each) for name, each in inputs.items()}
        return [np.array(samples) for samples in loaded.run(whole)]

    return run
