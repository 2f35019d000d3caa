"""A served cascade's inner models, for the tools that look at one at a time."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tritonclient.grpc import InferenceServerException, InferInput
from tritonclient.utils import np_to_triton_dtype

from closeup import CloseupError
from closeup._address import Address, Connection
from closeup._grpc import connect
from closeup_runtime.models import Models
from closeup_runtime.tensors import Array, Tensors

_TIMEOUT_SECONDS = 300


class InnerModels:
    def __init__(self, url: str, cascade: str) -> None:
        self._triton = connect(Connection(Address.parse(url), {}))
        self._configs: dict[str, Any] = {}
        self.models = self._record(cascade)

    def config(self, model: str) -> Any:
        if model not in self._configs:
            with _explained("Can't read the server's models"):
                reply = self._triton.get_model_config(model, client_timeout=_TIMEOUT_SECONDS)
            self._configs[model] = reply.config
        return self._configs[model]

    def statistics(self) -> dict[str, Any]:
        with _explained("Can't read the server's models"):
            reply = self._triton.get_inference_statistics("", client_timeout=_TIMEOUT_SECONDS)
        return {each.name: each for each in reply.model_stats}

    def inputs(self, model: str) -> list[str]:
        return [each.name for each in self.config(model).input]

    def infer(self, model: str, offered: Tensors) -> list[Array]:
        """Sends those inputs that the model takes, and gives the first row of each output."""
        tensors = [
            InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for name, x in offered.items()
            if name in self.inputs(model)
        ]
        with _explained(f"The call to {model} failed"):
            reply = self._triton.infer(model, tensors, client_timeout=_TIMEOUT_SECONDS)
        return [reply.as_numpy(each.name)[0] for each in self.config(model).output]

    def close(self) -> None:
        self._triton.close()

    def _record(self, cascade: str) -> Models:
        parameters = self.config(cascade).parameters
        if "models" in parameters:
            return Models.from_json(json.loads(parameters["models"].string_value))
        if "cascade" not in parameters:
            raise CloseupError(f"The model {cascade} is not a Closeup cascade.")
        return Models.of_first_release(cascade, self.statistics())


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        raise CloseupError(f"{what}: {error.message()}") from error
