"""Cuts a crop for each detected object, has it classified, and writes the result document."""

import sys
from pathlib import Path
from typing import Any

# The repository's own copy of closeup_runtime must win over an installed one.
sys.path.insert(0, str(Path(__file__).parent))

from closeup_runtime import flags, triton
from closeup_runtime.cascade.classifying import Classifiers
from closeup_runtime.cascade.dispatch import Dispatcher
from closeup_runtime.settings import Settings


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        parameters = triton.model_parameters(args)
        settings = Settings.read(Path(__file__).parent)
        classifiers = Classifiers(settings, int(parameters["crops_in_flight"]), triton.infer)
        dispatcher = Dispatcher(settings, classifiers, flags.Flags(flags.folder()))
        self.responder = triton.Responder(dispatcher.answer, int(parameters["requests_in_flight"]))

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            self.responder.submit(request)

    def finalize(self) -> None:
        self.responder.close()
