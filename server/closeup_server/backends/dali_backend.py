"""The `dali` backend of the embedded server."""

import importlib.util
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray
from nvidia.dali import Pipeline
from nvidia.dali._utils.autoserialize import invoke_autoserialize

from closeup_server.backends.batch_model import BatchModel, input_of_each


class TritonPythonModel(BatchModel):
    def load(self, version_folder: Path) -> None:
        check_config(self.config)
        self.serialized = serialize(version_folder / self.config["default_model_filename"])
        self.pipeline = self.build()

    def build(self) -> Any:
        return Pipeline.deserialize(
            self.serialized,
            batch_size=self.config["max_batch_size"],
            num_threads=self.integer_parameter("num_threads", 1),
            # The native backend's executor, whatever the definition asks for.
            exec_dynamic=False,
            exec_async=False,
            exec_pipelined=False,
            prefetch_queue_depth=1,
        )

    def run(self, requests: list[Any]) -> list[Any]:
        names = [output["name"] for output in self.config["output"]]
        if any(len(request.requested_output_names()) != len(names) for request in requests):
            raise ValueError(f"a request to a DALI model must ask for all of {names}")
        try:
            for name in (each["name"] for each in self.config["input"]):
                batches = input_of_each(requests, name)
                self.pipeline.feed_input(name, [sample for batch in batches for sample in batch])
            outputs = self.pipeline.run()
        except Exception:
            # A pipeline that has failed can't run again.
            self.pipeline = self.build()
            raise

        return [
            pb_utils.InferenceResponse(
                [
                    pb_utils.Tensor(declared["name"], gather(samples, range(*span), declared))
                    for declared, samples in zip(self.config["output"], outputs, strict=True)
                ]
            )
            for span in pairwise([0, *accumulate(map(len, batches))])
        ]


def check_config(config: dict[str, Any]) -> None:
    if config["max_batch_size"] < 1:
        raise ValueError("a DALI model needs a max_batch_size of 1 or more")
    for each in config["input"]:
        if each["optional"] or each["data_type"] == "TYPE_STRING":
            raise ValueError(f"a DALI input can't be optional or BYTES, as {each['name']} is")


def serialize(definition: Path) -> bytes:
    """By the native backend's procedure: the one @autoserialize function, with no arguments."""
    spec = importlib.util.spec_from_file_location("pipeline_definition", definition)
    if spec is None or spec.loader is None:
        raise ValueError(f"default_model_filename must name a Python file, not {definition.name}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with tempfile.NamedTemporaryFile() as file:
        invoke_autoserialize(module, file.name)
        return file.read()


def gather(samples: Any, indices: range, declared: dict[str, Any]) -> NDArray[Any]:
    """One request's share of an output. Samples of unequal shape in one request are an error."""
    views = [np.asarray(samples[index]) for index in indices]
    # No copy is needed for one sample: Triton takes its own before the pipeline runs again.
    batch = views[0][np.newaxis] if len(views) == 1 else np.stack(views)
    dtype, dims = pb_utils.triton_string_to_numpy(declared["data_type"]), declared["dims"]
    fits = len(dims) == batch.ndim - 1 and all(
        dim in (-1, size) for dim, size in zip(dims, batch.shape[1:], strict=True)
    )
    if batch.dtype != dtype or not fits:
        raise ValueError(
            f"{declared['name']} is {np.dtype(dtype)} {dims} in the config, "
            f"but {batch.dtype} {list(batch.shape[1:])} in the pipeline"
        )
    return batch
