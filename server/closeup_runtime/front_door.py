"""One request's way through the public model."""

import re
from collections.abc import Mapping

import numpy as np

from closeup_runtime import images, parameters
from closeup_runtime.errors import RequestError, StageError
from closeup_runtime.isolation import Isolation
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array, Infer, Tensors, text_tensor

# A failed BLS call carries no usable status, but DALI's message names the operator and the cause.
_IN_DECODER = re.compile(r"decoders\.image|peek_image_shape")
_OUR_FAULT = re.compile(r"bad_alloc|allocat|out of memory|CUDA (\w+ )*error", re.IGNORECASE)


class FrontDoor:
    def __init__(self, settings: Settings, cascade: str, infer: Infer) -> None:
        self._settings = settings
        self._cascade = cascade
        self._infer = infer
        self._isolation = Isolation()

    def answer(self, inputs: Tensors, request_parameters: Mapping[str, object]) -> Array:
        options = parameters.parse(request_parameters, self._settings)
        file = images.unwrap(inputs["IMAGE"].item())
        images.check_header(file)

        cascade_inputs = {
            "ENCODED": np.frombuffer(file, np.uint8)[np.newaxis],
            "OPTIONS": text_tensor(options.to_json()),
        }
        try:
            return self._isolation.run(
                attempt=lambda: self._infer(self._cascade, cascade_inputs, "RESULT"),
                examine=lambda: images.check_pixels(file),
            )
        except StageError as error:
            if _IN_DECODER.search(str(error)) and not _OUR_FAULT.search(str(error)):
                cause = "the decoder refused this file; it is damaged or of a rare kind"
                raise RequestError("image_corrupt", cause) from error
            raise
