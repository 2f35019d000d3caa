"""A served cascade's steps, for the tools that look at one at a time.

In the ensemble they are Triton models. In the fused layout, the model NAME_inspect shows them.
"""

import asyncio
import io
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import json_format
from tritonclient.grpc import InferenceServerException, InferInput
from tritonclient.grpc.model_config_pb2 import ModelConfig
from tritonclient.utils import np_to_triton_dtype

from closeup import Client, CloseupError
from closeup._transport.address import Address, Connection
from closeup._transport.grpc import connect, translate
from closeup._transport.retries import Retries
from closeup_runtime.models import Models, Role
from closeup_runtime.tensors import Array, Tensors

_TIMEOUT_SECONDS = 300
_UNREADABLE = "Can't read the server's models"
# The public models publish their counts ten times a second.
_PUBLISHING_SECONDS = 0.25


class Counters(NamedTuple):
    """One step's totals since the server started."""

    requests: float
    rows: float
    batches: float
    queue_seconds: float  # Of all requests together.
    compute_seconds: float


class InnerModels:
    """Calls the steps of the cascade that a gRPC client is for, and reads their statistics."""

    def __init__(self, client: Client) -> None:
        address, cascade = Address.parse(client.url), client._model
        self._triton = connect(Connection(address, {}))
        self._address, self._retries = address.host_and_port, Retries(address.host_and_port)
        self._configs: dict[str, Any] = {}
        self.client, self._inspect = client, ""
        parameters = self.config(cascade).parameters
        if "models" not in parameters:
            raise CloseupError(
                f"The model {cascade} is not a Closeup cascade, or it must be built again."
            )
        self.models = Models.from_json(json.loads(parameters["models"].string_value))
        if steps := parameters.get("steps"):
            self._inspect = self.models.name(Role.INSPECT)
            self.models = Models.from_json(json.loads(steps.string_value))
            for name, fields in self._report()["configs"].items():
                self._configs[name] = json_format.ParseDict(fields, ModelConfig())

    @property
    def is_fused(self) -> bool:
        return bool(self._inspect)

    def config(self, model: str) -> Any:
        if model not in self._configs:
            reply = self._ask(_UNREADABLE, self._triton.get_model_config, model)
            self._configs[model] = reply.config
        return self._configs[model]

    def counters(self) -> dict[str, Counters]:
        if not self.is_fused:
            reply = self._ask(_UNREADABLE, self._triton.get_inference_statistics)
            return {each.name: _from_statistics(each) for each in reply.model_stats}
        time.sleep(_PUBLISHING_SECONDS)
        return {
            # Each input counts as a request, and all of a batch's have waited equally long.
            name: Counters(inputs, inputs, batches, waited * inputs / max(batches, 1), seconds)
            for name, (batches, inputs, waited, seconds) in self._report()["counters"].items()
        }

    def compute_seconds(self, stage: str) -> float:
        """The time that Triton has spent in a stage's network. The main detector is ""."""
        counters = self.counters()
        return sum(counters[each.name].compute_seconds for each in self.models.chain(stage))

    def infer(self, model: str, offered: Tensors) -> list[Array]:
        """Sends those inputs that a DALI model takes, and gives the first row of each output."""
        tensors = [
            InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for name, x in offered.items()
            if any(each.name == name for each in self.config(model).input)
        ]
        failure = f"The call to {model} failed"
        if self.is_fused:
            call = partial(self._triton.infer, parameters={"step": model})
            (files,) = self._ask(failure, call, self._inspect, tensors).as_numpy("RESULT")
            return [np.load(io.BytesIO(each))[0] for each in files]
        reply = self._ask(failure, self._triton.infer, model, tensors)
        return [reply.as_numpy(each.name)[0] for each in self.config(model).output]

    def close(self) -> None:
        self._triton.close()

    def _ask(self, failure: str, call: Callable[..., Any], *arguments: Any) -> Any:
        """Makes one call to Triton. It waits for a server that restarts, as the clients do."""

        async def once(seconds: float) -> Any:
            try:
                return await asyncio.to_thread(call, *arguments, client_timeout=seconds)
            except InferenceServerException as error:
                raise translate(self._address, error.status(), error.message() or "") from error

        sending = self._retries.send(self.client._model, once, _TIMEOUT_SECONDS, 1, patient=True)
        try:
            # On the client's loop, since the caller's thread may run one, as a notebook's does.
            return self.client._loop.run(sending)
        except CloseupError as error:
            raise CloseupError(f"{failure}: {error}") from error

    def _report(self) -> Any:
        # Triton takes no request without an input.
        nothing = InferInput("ENCODED", [1, 1], "UINT8").set_data_from_numpy(np.zeros((1, 1), "B"))
        reply = self._ask(_UNREADABLE, self._triton.infer, self._inspect, [nothing])
        return json.loads(reply.as_numpy("RESULT").item())


def _from_statistics(model: Any) -> Counters:
    # The model's own totals count a batch's time once for every request in it.
    phases = ((x.compute_input, x.compute_infer, x.compute_output) for x in model.batch_stats)
    queue, seconds = model.inference_stats.queue, sum(x.ns for each in phases for x in each) / 1e9
    return Counters(
        queue.count, model.inference_count, model.execution_count, queue.ns / 1e9, seconds
    )
