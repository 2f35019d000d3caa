"""A DALI definition, loaded and run the way that Triton's native backend does it."""

import importlib.util
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline
from nvidia.dali._utils.autoserialize import invoke_autoserialize

from closeup_runtime.tensors import Array


class DaliPipeline:
    def __init__(self, definition: Path, max_batch_size: int, threads: int) -> None:
        self._serialized = _serialize(definition)
        self._max_batch_size = max_batch_size
        self._threads = threads
        self._pipeline = self._build()

    def run(self, inputs: Mapping[str, list[Array]]) -> list[list[Array]]:
        """Each output's samples, as views that the next run overwrites."""
        try:
            for name, samples in inputs.items():
                self._pipeline.feed_input(name, samples)
            outputs = self._pipeline.run()
        except Exception:
            # A pipeline that has failed can't run again.
            self._pipeline = self._build()
            raise
        return [[np.asarray(sample) for sample in output] for output in outputs]

    def _build(self) -> Any:
        return Pipeline.deserialize(
            self._serialized,
            batch_size=self._max_batch_size,
            num_threads=self._threads,
            # The native backend's executor, whatever the definition asks for.
            exec_dynamic=False,
            exec_async=False,
            exec_pipelined=False,
            prefetch_queue_depth=1,
        )


def _serialize(definition: Path) -> bytes:
    """The one @autoserialize function, called with no arguments."""
    spec = importlib.util.spec_from_file_location("pipeline_definition", definition)
    if spec is None or spec.loader is None:
        raise ValueError(f"default_model_filename must name a Python file, not {definition.name}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with tempfile.NamedTemporaryFile() as file:
        invoke_autoserialize(module, file.name)
        return file.read()
