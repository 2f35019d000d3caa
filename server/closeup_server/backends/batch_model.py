"""What the two backends share."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import triton_python_backend_utils as pb_utils

from closeup_runtime.tensors import Array


class BatchModel(ABC):
    """One instance of a model. One failure fails its whole batch, as it does natively."""

    def initialize(self, args: dict[str, str]) -> None:
        if args["model_instance_kind"] != "CPU":
            raise ValueError("the embedded server runs on the CPU only")
        self.config = json.loads(args["model_config"])
        self.load(Path(pb_utils.get_model_dir()))

    def execute(self, requests: list[Any]) -> list[Any]:
        try:
            return self.run(requests)
        except Exception as error:
            # A failed warm-up can crash this Triton before it has logged the cause.
            print(f"A batch failed in {self.config['name']}: {error}", flush=True)
            raise

    def integer_parameter(self, key: str, default: int) -> int:
        return int(self.config["parameters"].get(key, {}).get("string_value", default))

    @abstractmethod
    def load(self, version_folder: Path) -> None: ...

    @abstractmethod
    def run(self, requests: list[Any]) -> list[Any]: ...


def input_of_each(requests: list[Any], name: str) -> list[Array]:
    return [pb_utils.get_input_tensor_by_name(request, name).as_numpy() for request in requests]
