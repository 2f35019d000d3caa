"""Batch sizes, instance counts and threads for a device."""

import math
from dataclasses import dataclass
from typing import Literal

Device = Literal["cpu", "gpu"]

# A Python model's BLS calls and its responses share 32 threads in the server. With more calls
# than this in flight, answers wait behind them.
_MOST_CALLS_IN_FLIGHT = 24


@dataclass(frozen=True)
class Stage:
    max_batch_size: int
    instances: int
    threads: int
    queue_delay_us: int = 0


@dataclass(frozen=True)
class Sizing:
    device: Device
    preprocess: Stage
    detector: Stage
    crop: Stage
    classifier: Stage
    dispatchers: int
    requests_in_flight: int
    requests_waiting: int
    megapixels_in_flight: int
    crops_in_flight: int
    gpus: tuple[int, ...] = ()  # Empty for all.
    engine_cache: str = "/tmp"  # For TensorRT, on the server.


def size_for(device: Device, cores: int) -> Sizing:
    return _for_gpu(cores) if device == "gpu" else _for_cpu(cores)


def _for_cpu(cores: int) -> Sizing:
    # Either network can fill every core, since the photos decide which one has the work.
    # Instances scale better than threads, but each is a process with its own copy of the weights.
    threads = math.ceil(cores / (4 if cores <= 16 else 8))
    instances = math.ceil(cores / threads)
    dali_threads = math.ceil(cores / 4)
    # Small batches stay in the cache, and queue delays gain nothing on a CPU.
    return Sizing(
        device="cpu",
        preprocess=Stage(4 * dali_threads, 1, dali_threads),
        detector=Stage(min(2 * threads, 8), instances, threads),
        crop=Stage(8 * dali_threads, 1, dali_threads),
        classifier=Stage(min(2 * threads, 16), instances, threads),
        dispatchers=math.ceil(cores / 8),
        requests_in_flight=min(8 + 2 * cores, _MOST_CALLS_IN_FLIGHT),
        requests_waiting=min(max(16 * cores, 64), 256),
        # Four 12 MP photos keep two cores busy.
        megapixels_in_flight=min(25 * max(cores, 2), 200),
        crops_in_flight=min(8 + 4 * cores, _MOST_CALLS_IN_FLIGHT),
    )


def _for_gpu(cores: int) -> Sizing:
    """Starting values that have not been measured on a GPU. Instances are for each GPU."""
    dali_threads = min(cores, 4)
    return Sizing(
        device="gpu",
        preprocess=Stage(16, 1, dali_threads, queue_delay_us=500),
        detector=Stage(16, 1, 1, queue_delay_us=500),
        crop=Stage(64, 1, dali_threads, queue_delay_us=500),
        classifier=Stage(64, 1, 1, queue_delay_us=500),
        dispatchers=min(cores, 4),
        requests_in_flight=_MOST_CALLS_IN_FLIGHT,
        requests_waiting=256,
        megapixels_in_flight=200,
        crops_in_flight=_MOST_CALLS_IN_FLIGHT,
    )
