"""Everything that touches Triton's Python API: calls to other models, and answers from threads."""

import json
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton_python_backend_utils as pb_utils

from closeup_runtime.errors import RequestError, StageError
from closeup_runtime.tensors import Array, Tensors

# (inputs, request parameters) -> the RESULT tensor
Answer = Callable[[Tensors, Mapping[str, object]], Array]


def model_parameters(args: Mapping[str, str]) -> dict[str, str]:
    """The `parameters` of config.pbtxt."""
    parameters = json.loads(args["model_config"])["parameters"]
    return {key: value["string_value"] for key, value in parameters.items()}


def infer(model: str, inputs: Tensors, output: str) -> Array:
    """Calls another model and blocks, without the GIL, until it answers."""
    request = pb_utils.InferenceRequest(
        model_name=model,
        inputs=[pb_utils.Tensor(name, array) for name, array in inputs.items()],
        requested_output_names=[output],
        # Otherwise a GPU model's reply stays on the GPU, where as_numpy() throws.
        preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
    )
    try:
        response = request.exec()
    except pb_utils.TritonModelException as error:
        raise StageError(str(error)) from error
    if response.has_error():
        raise StageError(response.error().message())
    array: Array = pb_utils.get_output_tensor_by_name(response, output).as_numpy()
    return array


class Responder:
    """Answers requests from a bounded thread pool, so that `execute` returns at once.

    A model that waited in `execute` would hold its instance, and the stages behind it would
    never see a batch. Decoupled mode would cure that too, but it doesn't work over plain HTTP.
    """

    def __init__(self, answer: Answer, threads: int, max_waiting: int | None = None) -> None:
        self._answer = answer
        self._pool = ThreadPoolExecutor(threads)
        self._places = None if max_waiting is None else threading.Semaphore(threads + max_waiting)

    def submit(self, request: Any) -> None:
        sender = request.get_response_sender()
        try:
            parameters = _request_parameters(request)
            if self._places is not None and not self._places.acquire(blocking=False):
                raise RequestError("overloaded", "too many requests are waiting", "UNAVAILABLE")
        except RequestError as error:
            _send(sender, _failure(error))
            return
        # The thread gets arrays, not the request, which would hold its shared memory meanwhile.
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        self._pool.submit(self._respond, sender, inputs, parameters)

    def close(self) -> None:
        self._pool.shutdown()

    def _respond(self, sender: Any, inputs: Tensors, parameters: Mapping[str, object]) -> None:
        try:
            result = self._answer(inputs, parameters)
            response = pb_utils.InferenceResponse([pb_utils.Tensor("RESULT", result)])
        except RequestError as error:
            response = _failure(error)
        except Exception:
            pb_utils.Logger.log_error(traceback.format_exc())
            fault = RequestError("internal", "a stage failed; see the server's log", "INTERNAL")
            response = _failure(fault)
        finally:
            if self._places is not None:
                self._places.release()
        _send(sender, response)


def _request_parameters(request: Any) -> dict[str, object]:
    try:
        return dict(json.loads(request.parameters() or "{}"))
    except ValueError as error:
        cause = "a parameter is not UTF-8 text or a finite number"
        raise RequestError("parameter_invalid", cause) from error


def _failure(error: RequestError) -> Any:
    status = getattr(pb_utils.TritonError, error.status)
    return pb_utils.InferenceResponse(error=pb_utils.TritonError(str(error), status))


def _send(sender: Any, response: Any) -> None:
    sender.send(response, flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
