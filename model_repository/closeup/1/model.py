"""The front door: checks a request, runs the cascade, and keeps failures apart."""

import sys
from pathlib import Path
from typing import Any

# The repository's own copy of closeup_runtime must win over an installed one.
sys.path.insert(0, str(Path(__file__).parent))

from closeup_runtime import triton
from closeup_runtime.front_door import FrontDoor
from closeup_runtime.settings import Settings


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        parameters = triton.model_parameters(args)
        door = FrontDoor(Settings.read(Path(__file__).parent), parameters["cascade"], triton.infer)
        self.responder = triton.Responder(
            door.answer,
            threads=int(parameters["requests_in_flight"]),
            max_waiting=int(parameters["requests_waiting"]),
        )

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            self.responder.submit(request)

    def finalize(self) -> None:
        self.responder.close()
