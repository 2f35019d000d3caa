"""A cascade's detectors in this process, for a build that learns from photos.

The server's own dispatcher runs here, on the same pipelines and graphs. The detectors stay in FP32
and at their full size, so that one network's settings don't change what another learns from.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from closeup_runtime.cascade import finding, frames, tiles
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
from closeup_server.graphs.graph import Graph, Network
from closeup_server.machine.cores import usable_cores
from closeup_server.plan import models
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.sizing import size_for

Step = Callable[[Array], Array]


class Upload(NamedTuple):
    photo: images.Photo
    frame: Array


class Search(NamedTuple):
    objects: list[Detection]
    inputs: list[Array]  # Of the detector that found them: normalised, each a batch of one.


class LocalCascade:
    """As far as one part, or without a part, the main detector."""

    def __init__(self, plan: Plan, part: str | None) -> None:
        detector = plan.detector and replace(plan.detector, trims_padding=False)
        parts = {part: plan.parts[part]} if part else {}
        self._plan = replace(
            plan, detector=detector, parts=parts, classifiers={}, folds_normalisation=False
        )
        self._part, self._reader = part, images.Reader(plan.limits)
        self._preprocess = load(pipelines.preprocess(detector, folds_normalisation=False))
        self._inputs: list[Array] = []

    def read(self, file: bytes) -> Upload:
        """A file that the server would refuse raises its RequestError."""
        photo = self._reader.for_dali(file)
        try:
            frame, _ = self._preprocess(frames.for_preprocess(photo.file, finding.NO_DETECTOR))
        except RuntimeError as error:
            raise RequestError("image_corrupt", "it can't be decoded") from error
        return Upload(photo, frame)

    def search(self, upload: Upload) -> Search:
        photo, (settings, dispatcher) = upload.photo, self._cascade
        if self._plan.tiles:
            tiles.check(photo.size_hw, self._plan.tiles, settings.limits)
        self._inputs, asked = [], options.for_a_photo({}, settings)
        found = dispatcher.photo(photo.file, photo.size_hw, asked, lambda: None)
        return Search(list(found.objects_of(self._part)), self._inputs)

    @cached_property
    def _cascade(self) -> tuple[Settings, Dispatcher]:
        plan, chains = self._plan, list(finders.chains(self._plan, quantised={}))
        record = models.of(plan, "cpu")
        detector, parts = finders.settings(plan, chains, record, size_for("cpu", 1).detector)
        settings = Settings(plan.name, "", record, detector, {}, plan.limits, parts)
        detectors = {each.stage: to_rows(each.plan, each.graphs) for each in chains}
        crops = {
            each.stage: load(pipelines.detector_crop(each.plan, folds_normalisation=False))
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
            if role != Role.PREPROCESS:
                if stage == (self._part or ""):
                    self._inputs += np.split(tensor, len(tensor))
                tensor = detectors[stage](tensor)
            return dict(zip(outputs, [*frame, tensor], strict=True))

        # One call at a time, since a pipeline can't be shared.
        return settings, Dispatcher(settings, infer, Stages(infer, 1, lambda: 1), None)


def to_rows(plan: DetectorPlan, graphs: list[Network]) -> Step:
    """From a detector's input to its rows."""
    sessions = (OnnxRuntimeSession(x.model.SerializeToString(), usable_cores()) for x in graphs)
    steps: list[Step] = [partial(_run, each) for each in sessions]
    if plan.decoder:
        decoder = Decoder(plan.decoder, plan.raw_outputs, plan.source.size_hw, len(plan.labels))
        steps.insert(1, lambda raw: np.stack([decoder.rows(x, nms.MAX_CANDIDATES) for x in raw]))

    def run(tensor: Array) -> Array:
        for step in steps:
            tensor = step(tensor)
        return tensor

    return run


def _run(session: OnnxRuntimeSession, tensor: Array) -> Array:
    return session.run(["OUTPUT"], {Graph.input: tensor})[0]


def load(pipeline: Pipeline) -> Callable[[Mapping[str, Array]], list[Array]]:
    """It gives each output as a batch of one."""
    with tempfile.TemporaryDirectory() as scratch:
        loaded = DaliPipeline(pipeline.write(Path(scratch), "cpu"), max_batch_size=1, threads=1)

    def run(inputs: Mapping[str, Array]) -> list[Array]:
        whole = {name: np.ascontiguousarray(each) for name, each in inputs.items()}
        return [np.array(samples) for samples in loaded.run(whole)]

    return run
