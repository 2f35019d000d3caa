"""A DALI definition, loaded and run the way that Triton's native backend does it."""

import ctypes
import importlib.util
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline
from nvidia.dali._utils.autoserialize import invoke_autoserialize

from closeup_runtime.tensors import Array
from closeup_server.engines import dali_graph

# A pipeline holds on to several buffers as large as its largest frame. That pays for a 12 MP
# photo, but a 48 MP one would leave over a gigabyte behind.
_MOST_BYTES_KEPT = 40 << 20


class DaliPipeline:
    def __init__(
        self, definition: Path, max_batch_size: int, threads: int, gpu: int | None = None
    ) -> None:
        self._serialized = serialize(definition)
        self._max_batch_size = max_batch_size
        self._threads = threads
        self._gpu = gpu
        self._pipeline = self._build()

    def run(self, inputs: Mapping[str, Iterable[Array]]) -> list[list[Array]]:
        """Each output's samples, as views that the next run overwrites. Inputs aren't copied."""
        try:
            for name, samples in inputs.items():
                self._pipeline.feed_input(name, list(samples))
            outputs = self._pipeline.run()
        except Exception:
            # A pipeline that has failed can't run again.
            self._pipeline = self._build()
            raise
        views = [[np.asarray(sample) for sample in each.as_cpu()] for each in outputs]
        if any(sample.ndim == 3 and sample.nbytes > _MOST_BYTES_KEPT for sample in views[0]):
            # The views keep their own memory alive.
            self._pipeline = self._build()
            ctypes.CDLL(None).malloc_trim(0)
        return views

    def _build(self) -> Any:
        return Pipeline.deserialize(
            self._serialized,
            batch_size=self._max_batch_size,
            num_threads=self._threads,
            device_id=self._gpu,
            # The native backend's executor, whatever the definition asks for.
            exec_dynamic=False,
            exec_async=False,
            exec_pipelined=False,
            prefetch_queue_depth=1,
        )


def serialize(definition: Path) -> bytes:
    """The one @autoserialize function, called with no arguments."""
    spec = importlib.util.spec_from_file_location("pipeline_definition", definition)
    if spec is None or spec.loader is None:
        raise ValueError(f"default_model_filename must name a Python file, not {definition.name}")
    module = importlib.util.module_from_spec(spec)
    # Not through the loader, which would leave bytecode in the repository.
    exec(compile(definition.read_bytes(), definition, "exec"), vars(module))
    with tempfile.NamedTemporaryFile() as file:
        invoke_autoserialize(module, file.name)
        serialized = file.read()
    dali_graph.check(serialized)
    return serialized
