"""The methods that Triton calls on the model that runs a user's decoder file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from closeup_runtime.decoder import Decoder


class DecoderModel:
    """It has a process of its own, so that the user's code can't take a door down with it."""

    def initialize(self, args: dict[str, str]) -> None:
        folder = Path(pb_utils.get_model_dir())
        settings = json.loads((folder / "settings.json").read_bytes())
        self._decoder = Decoder(folder / "decode.py", **settings)
        self._count = json.loads(args["model_config"])["output"][0]["dims"][0]

    def execute(self, requests: list[Any]) -> list[Any]:
        return list(map(self._answer, requests))

    def _answer(self, request: Any) -> Any:
        batch = pb_utils.get_input_tensor_by_name(request, "TENSOR").as_numpy()
        try:
            rows = np.stack([self._decoder.rows(each, self._count) for each in batch])
        except ValueError as error:
            return pb_utils.InferenceResponse(error=pb_utils.TritonError(f"the decoder: {error}"))
        return pb_utils.InferenceResponse([pb_utils.Tensor("OUTPUT", rows)])
