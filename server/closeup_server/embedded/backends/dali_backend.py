"""The `dali` backend of the embedded server."""

from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from closeup_runtime.tensors import Array
from closeup_server.embedded.backends.batch_model import BatchModel, input_of_each
from closeup_server.engines.dali import DaliPipeline


class TritonPythonModel(BatchModel):
    def load(self, version_folder: Path) -> None:
        check_config(self.config)
        self.pipeline = DaliPipeline(
            version_folder / self.config["default_model_filename"],
            self.config["max_batch_size"],
            self.integer_parameter("num_threads", 1),
            self.gpu,
        )

    def run(self, requests: list[Any]) -> list[Any]:
        names = [output["name"] for output in self.config["output"]]
        if any(len(request.requested_output_names()) != len(names) for request in requests):
            raise ValueError(f"a request to a DALI model must ask for all of {names}")
        inputs = {}
        for name in (each["name"] for each in self.config["input"]):
            batches = input_of_each(requests, name)
            inputs[name] = [sample for batch in batches for sample in batch]
        outputs = self.pipeline.run(inputs)

        return [
            pb_utils.InferenceResponse(
                [
                    pb_utils.Tensor(declared["name"], gather(samples[start:stop], declared))
                    for declared, samples in zip(self.config["output"], outputs, strict=True)
                ]
            )
            for start, stop in pairwise([0, *accumulate(map(len, batches))])
        ]


def check_config(config: dict[str, Any]) -> None:
    if config["max_batch_size"] < 1:
        raise ValueError("a DALI model needs a max_batch_size of 1 or more")
    for each in config["input"]:
        if each["optional"] or each["data_type"] == "TYPE_STRING":
            raise ValueError(f"a DALI input can't be optional or BYTES, as {each['name']} is")


def gather(views: list[Array], declared: dict[str, Any]) -> Array:
    """One request's share of an output. Samples of unequal shape in one request are an error."""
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
