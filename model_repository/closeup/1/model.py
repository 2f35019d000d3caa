"""The front door: checks a request, runs the cascade, and keeps failures apart."""

import sys
from pathlib import Path

# The repository's own copy of closeup_runtime must win over an installed one.
sys.path.insert(0, str(Path(__file__).parent))

from closeup_runtime.public_model import PublicModel
from closeup_runtime.serving.front_door import FrontDoor


class TritonPythonModel(PublicModel):
    folder = Path(__file__).parent
    door = FrontDoor
    decodes_photos = True
