"""The result of a measurement of throughput."""

from dataclasses import asdict, dataclass
from pathlib import Path

from closeup._outputs.json_file import write_json
from closeup._text import align


@dataclass(frozen=True)
class ModelLoad:
    """What Triton's statistics say of one inner model."""

    model: str
    requests_per_photo: float
    queue_ms: float  # For a request.
    compute_ms: float  # For a batch.
    mean_batch_size: float
    busy: float  # The share of its instances' time.


@dataclass(frozen=True)
class Level:
    """The figures for one number of requests in flight."""

    concurrency: int
    photos_per_second: float
    latency_ms: dict[str, float]  # p50, p95 and p99
    stages: list[ModelLoad]  # bench.json has this name for the models.


@dataclass(frozen=True)
class ThroughputReport:
    """Throughput, latency and each model's load. `closeup bench` prints its text."""

    model: str
    build: str
    photos: int
    objects_per_photo: float
    levels: list[Level]
    bottleneck: str | None
    """The inner model that limits the cascade, if one is saturated."""
    advice: list[str]

    def __str__(self) -> str:
        title = f"{self.model}: {self.photos} photos, {self.objects_per_photo:.1f} objects each"
        levels = [["concurrency", "photos/s", "p50 ms", "p95 ms", "p99 ms"]]
        for level in self.levels:
            latencies = (f"{ms:.0f}" for ms in level.latency_ms.values())
            levels.append([str(level.concurrency), f"{level.photos_per_second:.2f}", *latencies])
        last = self.levels[-1]
        models = [[f"model, at {last.concurrency}", "queue ms", "compute ms", "batch", "busy"]]
        for each in last.stages:
            times = f"{each.queue_ms:.1f}", f"{each.compute_ms:.1f}"
            models.append([each.model, *times, f"{each.mean_batch_size:.2f}", f"{each.busy:.0%}"])
        verdict = [f"Bottleneck: {self.bottleneck or 'not found'}", *self.advice]
        return "\n\n".join("\n".join(x) for x in ([title], align(levels), align(models), verdict))

    def write_json(self, path: Path) -> None:
        write_json(path, asdict(self))
