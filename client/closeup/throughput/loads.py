"""Reads the load of each DALI and ONNX model from Triton's statistics."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from closeup._jobs.inner_models import InnerModels
from closeup.throughput import perf_analyzer
from closeup.throughput.report import Level, ModelLoad
from closeup_runtime.models import Role

_MEASURED = (
    *(Role.PREPROCESS, Role.TILE_CROP, Role.DETECTOR_NETWORK, Role.DECODER, Role.DETECTOR),
    *(Role.CROP, Role.PART, Role.NETWORK),
)


@dataclass(frozen=True)
class ModelSetup:
    """How the server runs one inner model."""

    model: str
    role: Role
    instances: int
    on_gpu: bool
    precision: str
    accelerator: str | None


class Meter:
    def __init__(self, inner: InnerModels) -> None:
        self._inner, self.is_fused = inner, inner.is_fused
        # In the order that a photo passes them.
        ordered = sorted(inner.models, key=lambda each: bool(each.stage))
        self.models = [
            _setup(x.name, x.role, inner.config(x.name)) for x in ordered if x.role in _MEASURED
        ]
        if inner.is_fused:
            # Every step runs on the same threads.
            self.models = [replace(x, instances=self.models[0].instances) for x in self.models]

    def measure(self, concurrency: int, command: list[str]) -> Level:
        """Runs perf_analyzer, and sees by how much each model's counters rise meanwhile."""
        before = self._inner.counters()
        rate, latency_ms = perf_analyzer.run(command)
        after = self._inner.counters()
        rises = [np.subtract(after[x.model], before[x.model]).tolist() for x in self.models]
        photos, loads = max(rises[0][0], 1), []
        for each, (requests, rows, batches, queued, busy) in zip(self.models, rises, strict=True):
            load = ModelLoad(
                model=each.model,
                requests_per_photo=requests / photos,
                queue_ms=1000 * queued / max(requests, 1),
                compute_ms=1000 * busy / max(batches, 1),
                mean_batch_size=rows / max(batches, 1),
                busy=min(busy / photos * rate / each.instances, 1.0),
            )
            loads.append(load)
        return Level(concurrency, rate, latency_ms, loads)


def _setup(model: str, role: Role, config: Any) -> ModelSetup:
    groups = config.instance_group
    accelerators = config.optimization.execution_accelerators.cpu_execution_accelerator
    return ModelSetup(
        model=model,
        role=role,
        instances=sum(group.count * max(len(group.gpus), 1) for group in groups),
        on_gpu=any(group.kind == group.KIND_GPU for group in groups),
        precision=config.parameters["precision"].string_value or "fp32",
        accelerator=next((each.name for each in accelerators), None),
    )
