"""Classifies crops that the caller has cut, with the front door's protection."""

import sys
from pathlib import Path

# The repository's own copy of closeup_runtime must win over an installed one.
sys.path.insert(0, str(Path(__file__).parent))

from closeup_runtime.public_model import PublicModel
from closeup_runtime.serving.crops_door import CropsDoor


class TritonPythonModel(PublicModel):
    folder = Path(__file__).parent
    door = CropsDoor
