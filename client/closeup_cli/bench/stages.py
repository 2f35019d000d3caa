"""The cascade's inner models, and what Triton's statistics say of each during a measurement."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from tritonclient.grpc import InferenceServerException

from closeup import CloseupError
from closeup_runtime.tensors import Array

Role = Literal["preprocess", "detector", "dispatch", "crop", "classifier"]
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Stage:
    model: str
    role: Role
    instances: int
    on_gpu: bool
    precision: str
    accelerator: str | None


@dataclass(frozen=True)
class StageLoad:
    model: str
    requests_per_photo: float
    queue_ms: float  # For a request.
    # None for dispatch: it answers from threads, whose time Triton doesn't see.
    compute_ms: float | None  # For a batch.
    mean_batch_size: float
    busy: float | None  # The share of its instances' time.


class Cascade:
    def __init__(self, client: Any, model: str) -> None:
        self._client = client
        cascade = self._config(model).parameters["cascade"].string_value
        if not cascade:
            raise CloseupError(f"The model {model} is not a Closeup cascade.")
        self.ensembles = [cascade, *self._classifiers(model)]
        first, *others = (self._config(each).ensemble_scheduling.step for each in self.ensembles)
        # With TensorRT the detector is two models.
        detectors: list[Role] = ["detector"] * (len(first) - 2)
        roles: list[Role] = ["preprocess", *detectors, "dispatch"]
        roles += ["crop", "classifier"] * len(others)
        steps = itertools.chain(first, *others)
        self.stages = [
            self._stage(x.model_name, role) for x, role in zip(steps, roles, strict=True)
        ]

    def counters(self) -> Array:
        """For each stage: requests, batches, and the nanoseconds of queueing and of computing."""
        statistics = {each.name: each for each in self._statistics()}
        return np.array([_counters(statistics[stage.model]) for stage in self.stages], float)

    def loads(self, increase: Array, photos_per_second: float) -> list[StageLoad]:
        """From the increase of `counters` over a measurement."""
        photos, loads = increase[0, 0], []
        for stage, (requests, batches, queue_ns, compute_ns) in zip(
            self.stages, increase, strict=True
        ):
            is_timed = stage.role != "dispatch"
            busy = compute_ns / 1e9 / photos * photos_per_second / stage.instances
            loads.append(
                StageLoad(
                    model=stage.model,
                    requests_per_photo=requests / photos,
                    queue_ms=queue_ns / 1e6 / max(requests, 1),
                    compute_ms=compute_ns / 1e6 / max(batches, 1) if is_timed else None,
                    mean_batch_size=requests / max(batches, 1),
                    busy=min(busy, 1.0) if is_timed else None,
                )
            )
        return loads

    def _classifiers(self, model: str) -> list[str]:
        """Only these ensembles take a CROP, whatever another cascade is called."""
        named = {x.name for x in self._statistics() if x.name.startswith(f"{model}_classify_")}
        configs = map(self._config, sorted(named))
        return [x.name for x in configs if x.platform == "ensemble" and x.input[0].name == "CROP"]

    def _stage(self, model: str, role: Role) -> Stage:
        config = self._config(model)
        groups = config.instance_group
        accelerators = config.optimization.execution_accelerators.cpu_execution_accelerator
        return Stage(
            model=model,
            role=role,
            instances=sum(group.count * max(len(group.gpus), 1) for group in groups),
            on_gpu=any(group.kind == group.KIND_GPU for group in groups),
            precision=config.parameters["precision"].string_value or "fp32",
            accelerator=next((each.name for each in accelerators), None),
        )

    def _config(self, model: str) -> Any:
        return self._ask(self._client.get_model_config, model).config

    def _statistics(self) -> Any:
        return self._ask(self._client.get_inference_statistics, "").model_stats

    def _ask(self, call: Any, model: str) -> Any:
        try:
            return call(model, client_timeout=_TIMEOUT_SECONDS)
        except InferenceServerException as error:
            raise CloseupError(f"Can't read the server's models: {error.message()}") from error


def _counters(model: Any) -> tuple[int, int, int, int]:
    # The model's own totals count a batch's time once for every request in it.
    phases = ((x.compute_input, x.compute_infer, x.compute_output) for x in model.batch_stats)
    compute_ns = sum(phase.ns for batch in phases for phase in batch)
    return model.inference_count, model.execution_count, model.inference_stats.queue.ns, compute_ns
