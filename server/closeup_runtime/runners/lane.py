"""What one thread of the fused layout runs: a DALI pipeline and a network for each stage."""

import io
import math
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from closeup_runtime.cascade import windows
from closeup_runtime.cascade.runner import Frame, Job, Search, Upload
from closeup_runtime.contract.errors import BadOutputError, ModelError
from closeup_runtime.engines.dali import DaliPipeline, TensorList
from closeup_runtime.models import Model, Role
from closeup_runtime.runners import inputs
from closeup_runtime.runners.steps import Finisher, Network, Steps
from closeup_runtime.settings import Settings, Stage
from closeup_runtime.tensors import Array

Result = TypeVar("Result")
# It is told a step's name, how many inputs it took, and for how many seconds it waited and ran.
Record = Callable[[str, int, float, float], None]

# On a CPU, a pipeline holds on to the frames of its last batches. Blank ones push large ones out.
_BATCHES_HELD, _MOST_PIXELS_HELD = 2, 3_000_000
_TRIAL_SIDE = 64


class _Chain(NamedTuple):
    """From a pipeline's tensors to what a head reads."""

    first: Model
    network: Network
    finishers: dict[Model, Finisher]


class Lane:
    def __init__(
        self,
        settings: Settings,
        stages: Iterable[Stage],
        decodes: bool,
        steps: Steps,
        record: Record,
    ) -> None:
        """It can run these stages, and if it `decodes`, take files to the main detector's rows."""
        assert settings.steps
        models, self._record, self._fitting = settings.steps, record, settings.detector.fitting
        # Seconds that the current call spent waiting for a lane. They count towards its first step.
        self.waited = 0.0
        self._preprocess = models.one(Role.PREPROCESS)
        self._samplers = {each.name: models.sampler(each.name) for each in stages}
        wanted = [*self._samplers.values(), *[self._preprocess] * decodes]
        self._pipelines = {each: steps.pipeline(each) for each in wanted}
        self._chains: dict[str, _Chain] = {}
        for stage in dict.fromkeys(each.stage for each in wanted):
            if chain := models.chain(stage):
                finishers = {each: steps.finisher(each) for each in chain[1:]}
                self._chains[stage] = _Chain(chain[0], steps.network(chain[0]), finishers)

    def decode(self, uploads: Sequence[Upload], search: Search | None) -> tuple[list[Frame], Array]:
        """The frames, and with `search`, the detector's rows. Its inputs must be of one size."""
        frames, tensors = self._timed(
            self._preprocess, len(uploads), self._decoded, uploads, search
        )
        if search is None:
            return frames, np.empty(0)
        return frames, self._through("", tensors, len(uploads), search.lowest_score)

    def look(self, job: Job) -> Array:
        """The network's outputs for the job's windows."""
        step, count = self._samplers[job.stage.name], len(job.windows)
        tensors = self._timed(step, count, _sampled, self._pipelines[step], job)
        values = self._through(step.stage, tensors, count, job.lowest_score)
        frames = {id(x): x for x in job.frames} if self._pipelines[step].gpu is None else {}
        if sum(map(pixels_in, frames.values())) > _MOST_PIXELS_HELD:
            for _ in range(_BATCHES_HELD):
                _sampled(self._pipelines[step], _trial_job(job.stage))
        return values

    def try_out(self, stage: Stage | None) -> None:
        """Takes a blank picture as far as a stage's network, or else the main detector's."""
        if stage:
            step = self._samplers[stage.name]
            self._chains[step.stage].network.run(
                _sampled(self._pipelines[step], _trial_job(stage)), 1
            )
            return
        Image.new("RGB", (_TRIAL_SIDE, _TRIAL_SIDE)).save(file := io.BytesIO(), "JPEG")
        upload, search = Upload(file.getvalue(), (_TRIAL_SIDE, _TRIAL_SIDE)), None
        if fitting := self._fitting:
            search = Search(
                windows.placements(windows.onto_all(upload.size_hw, fitting), fitting), 1
            )
        _, tensors = self._decoded([upload], search)
        if search:
            self._chains[""].network.run(tensors, 1)

    def _decoded(
        self, uploads: Sequence[Upload], search: Search | None
    ) -> tuple[list[Frame], TensorList]:
        files = [np.frombuffer(each.file, np.uint8) for each in uploads]
        placements = search.placements if search else np.stack([inputs.NO_DETECTOR] * len(files))
        pipeline = self._pipelines[self._preprocess]
        frames, tensors = pipeline.run({"ENCODED": files, "PLACEMENT": placements})
        for shape, upload in zip(frames.shape(), uploads, strict=True):
            if tuple(shape[:2]) != upload.size_hw:
                raise ValueError(f"a photo of {upload.size_hw} was decoded as {shape}")
        return [frames[number] for number in range(len(files))], tensors

    def _through(self, stage: str, tensors: TensorList, count: int, lowest_score: float) -> Array:
        first, network, finishers = self._chains[stage]
        values = self._timed(first, count, network.run, tensors, count)
        for step, finish in finishers.items():
            values = self._timed(step, count, finish, values, lowest_score)
        return values

    def _timed(self, step: Model, count: int, run: Callable[..., Result], *given: Any) -> Result:
        start = time.perf_counter()
        try:
            return run(*given)
        except Exception as error:
            # A user's decoder file would fail in the same way again.
            kind = BadOutputError if step.role == Role.DECODER else ModelError
            raise kind(f"{step.name}: {error}") from error
        finally:
            self._record(step.name, count, self.waited, time.perf_counter() - start)
            self.waited = 0


def pixels_in(frame: Frame) -> int:
    """A frame is DALI's tensor, or a caller's own crop."""
    return math.prod((frame.shape if isinstance(frame, np.ndarray) else frame.shape())[:2])


def _sampled(pipeline: DaliPipeline, job: Job) -> TensorList:
    """To DALI, a sample is a frame with its windows, however many they are."""
    counts = [1] * len(job.windows)
    if not job.stage.antialiases:
        counts = [len(list(run)) for _, run in groupby(job.frames, id)]
    spans = list(pairwise([0, *accumulate(counts)]))
    matrices = job.windows.matrices.astype(np.float32)
    samples = {
        "FRAME": [job.frames[start] for start, _ in spans],
        "WINDOWS": [matrices[start:stop] for start, stop in spans],
    }
    if job.stage.fitting.pads:
        numbers = np.arange(len(matrices)) - np.repeat([start for start, _ in spans], counts)
        strips = inputs.blanks(job.windows, numbers, job.stage.fitting.size_hw)
        samples["BLANKS"] = [strips[start:stop].reshape(-1, 2, 3) for start, stop in spans]
    if job.stage.fitting.fills_background:
        masks = inputs.masks(job.windows, job.stage.fitting.size_hw)
        samples["MASKS"] = [masks[start:stop] for start, stop in spans]
    return pipeline.run(samples)[0]


def _trial_job(stage: Stage) -> Job:
    frame = np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8)
    return Job(stage, [frame], windows.onto_all(frame.shape[:2], stage.fitting))
