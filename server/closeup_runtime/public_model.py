"""The methods that Triton calls on each of the two public models."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from closeup_runtime import triton
from closeup_runtime.serving.admission import Capacity
from closeup_runtime.serving.reception import Door, Reception, Services
from closeup_runtime.settings import Settings


class PublicModel(ABC):
    folder: Path

    @abstractmethod
    def make_door(self, services: Services, parameters: dict[str, str]) -> Door: ...

    def initialize(self, args: dict[str, str]) -> None:
        parameters = triton.model_parameters(args)
        self._reception = Reception(
            args["model_name"],
            Settings.read(self.folder),
            Capacity.read(parameters),
            triton,
            lambda services: self.make_door(services, parameters),
        )

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            self._reception.submit(triton.Request(request))

    def is_ready(self) -> bool:
        """The container's Triton asks this for its readiness routes. The embedded one doesn't."""
        return self._reception.is_open

    def finalize(self) -> None:
        self._reception.close()
