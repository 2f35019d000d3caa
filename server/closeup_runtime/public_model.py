"""The methods that Triton calls on each of the two public models."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from closeup_runtime import frame_store, triton
from closeup_runtime.contract import sizes
from closeup_runtime.serving.admission import Capacity
from closeup_runtime.serving.reception import Door, Reception, Services
from closeup_runtime.settings import Settings


class PublicModel:
    folder: Path
    door: Callable[[Services], Door]
    decodes_photos = False

    def initialize(self, args: dict[str, str]) -> None:
        capacity = Capacity.read(*triton.parameters_and_instances(args))
        self._store = None
        if self.decodes_photos and frame_store.VARIABLE in os.environ:
            share = capacity.megapixels_in_flight * 10**6 // capacity.instances
            # Three bytes a pixel, and half as much again for the gaps between frames.
            self._store = frame_store.FrameStore(kept_bytes=9 * share // 2)
        worker = args["model_instance_name"] if capacity.instances > 1 else None
        settings = Settings.read(self.folder)
        self._most_characters = sizes.for_all_parameters(settings)
        self._reception = Reception(
            args["model_name"], worker, settings, capacity, triton, self._store, self.door
        )

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            self._reception.submit(triton.Request(request, self._most_characters))

    def is_ready(self) -> bool:
        """The container's Triton asks this for its readiness routes. The embedded one doesn't."""
        return self._reception.is_open

    def finalize(self) -> None:
        self._reception.close()
        if self._store:
            self._store.close()
