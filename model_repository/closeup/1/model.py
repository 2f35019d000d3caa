"""The front door: checks a request, runs the cascade, and keeps failures apart."""

import sys
from pathlib import Path

# The repository's own copy of closeup_runtime must win over an installed one.
sys.path.insert(0, str(Path(__file__).parent))

from closeup_runtime.public_model import PublicModel
from closeup_runtime.serving.front_door import FrontDoor
from closeup_runtime.serving.reception import Door, Services


class TritonPythonModel(PublicModel):
    folder = Path(__file__).parent

    def make_door(self, services: Services, parameters: dict[str, str]) -> Door:
        return FrontDoor(services, parameters["cascade"], parameters["given_boxes"])
