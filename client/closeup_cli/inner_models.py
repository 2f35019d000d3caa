"""A served cascade's inner models, for the tools that look at one at a time."""

import asyncio
import json
from collections.abc import Callable, Iterable
from typing import Any

from tritonclient.grpc import InferenceServerException, InferInput
from tritonclient.utils import np_to_triton_dtype

from closeup import CloseupError
from closeup._address import Address, Connection
from closeup._grpc import connect, translate
from closeup._retries import Retries
from closeup_runtime.models import Models
from closeup_runtime.tensors import Array, Tensors

_TIMEOUT_SECONDS = 300


def compute_ns(statistics: Any) -> int:
    # The model's own totals count a batch's time once for every request in it.
    phases = ((x.compute_input, x.compute_infer, x.compute_output) for x in statistics.batch_stats)
    return sum(phase.ns for batch in phases for phase in batch)


class InnerModels:
    def __init__(self, url: str, cascade: str) -> None:
        address = Address.parse(url)
        self._triton = connect(Connection(address, {}))
        self._address, self._retries = address.host_and_port, Retries(address.host_and_port)
        self._configs: dict[str, Any] = {}
        self.models = self._record(cascade)

    def config(self, model: str) -> Any:
        if model not in self._configs:
            reply = self._ask(
                "Can't read the server's models", self._triton.get_model_config, model
            )
            self._configs[model] = reply.config
        return self._configs[model]

    def statistics(self) -> dict[str, Any]:
        reply = self._ask("Can't read the server's models", self._triton.get_inference_statistics)
        return {each.name: each for each in reply.model_stats}

    def compute_seconds(self, models: Iterable[str]) -> float:
        statistics = self.statistics()
        return sum(compute_ns(statistics[each]) for each in models) / 1e9

    def inputs(self, model: str) -> list[str]:
        return [each.name for each in self.config(model).input]

    def infer(self, model: str, offered: Tensors) -> list[Array]:
        """Sends those inputs that the model takes, and gives the first row of each output."""
        tensors = [
            InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for name, x in offered.items()
            if name in self.inputs(model)
        ]
        reply = self._ask(f"The call to {model} failed", self._triton.infer, model, tensors)
        return [reply.as_numpy(each.name)[0] for each in self.config(model).output]

    def close(self) -> None:
        self._triton.close()

    def _ask(self, failure: str, call: Callable[..., Any], *arguments: Any) -> Any:
        """Waits for a server that restarts, as the SDK does."""

        async def once(seconds: float) -> Any:
            try:
                return call(*arguments, client_timeout=seconds)
            except InferenceServerException as error:
                raise translate(self._address, error.status(), error.message() or "") from error

        try:
            return asyncio.run(self._retries.send(once, _TIMEOUT_SECONDS, retries=1, patient=True))
        except CloseupError as error:
            raise CloseupError(f"{failure}: {error}") from error

    def _record(self, cascade: str) -> Models:
        parameters = self.config(cascade).parameters
        if "models" in parameters:
            return Models.from_json(json.loads(parameters["models"].string_value))
        if "cascade" not in parameters:
            raise CloseupError(f"The model {cascade} is not a Closeup cascade.")
        return Models.of_first_release(cascade, self.statistics())
