"""Everything that touches Triton's Python API."""

import json
import math
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton_python_backend_utils as pb_utils

from closeup_runtime.contract.errors import RequestError, StageError
from closeup_runtime.serving.metrics import Family, Metric
from closeup_runtime.tensors import Array, Tensors

# Triton drops a family's metrics with the last reference to it.
_families: dict[str, Any] = {}
_metrics_lock = threading.Lock()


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


def is_ready(model: str) -> bool:
    try:
        return bool(pb_utils.is_model_ready(model))
    except pb_utils.TritonModelException:
        return False


def log(line: str, *, is_our_fault: bool) -> None:
    (pb_utils.Logger.log_error if is_our_fault else pb_utils.Logger.log_warn)(line)


def metric(family: Family, labels: Mapping[str, str]) -> Metric:
    with _metrics_lock:
        if family.name not in _families:
            kind = getattr(pb_utils.MetricFamily, family.kind)
            _families[family.name] = pb_utils.MetricFamily(family.name, family.description, kind)
        buckets = {"buckets": list(family.buckets)} if family.buckets else {}
        return _LockedMetric(_families[family.name].Metric(labels=dict(labels), **buckets))


class _LockedMetric:
    """Triton's own releases the GIL, and crashes the server when two threads use it at once."""

    def __init__(self, metric: Any) -> None:
        self._metric = metric

    def increment(self, amount: float) -> None:
        with _metrics_lock:
            self._metric.increment(amount)

    def set(self, value: float) -> None:
        with _metrics_lock:
            self._metric.set(value)

    def observe(self, value: float) -> None:
        with _metrics_lock:
            self._metric.observe(value)


class Request:
    """Holds arrays, not Triton's request, which would keep its shared memory meanwhile."""

    def __init__(self, request: Any) -> None:
        self._sender = request.get_response_sender()
        self.inputs: Tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        self.parameters: Mapping[str, object] | None
        try:
            self.parameters = json.loads(request.parameters() or "{}")
        except ValueError:
            self.parameters = None
        # The route /generate passes these two on as parameters.
        given = self.parameters or {}
        self.id = _request_id(request) or str(given.get("id", ""))
        self.timeout_seconds = (request.timeout() or _finite(given.get("timeout"))) / 1e6

    def is_cancelled(self) -> bool:
        return bool(self._sender.is_cancelled())

    def send(self, result: Array | RequestError) -> None:
        if isinstance(result, RequestError):
            status = getattr(pb_utils.TritonError, result.status)
            response = pb_utils.InferenceResponse(error=pb_utils.TritonError(str(result), status))
        else:
            response = pb_utils.InferenceResponse([pb_utils.Tensor("RESULT", result)])
        self._sender.send(response, flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)


class Responder:
    """Answers an inner model's requests from threads. The public model logs its failures."""

    def __init__(self, answer: Callable[[Tensors], Array], threads: int) -> None:
        self._answer = answer
        self._pool = ThreadPoolExecutor(threads)

    def submit(self, request: Any) -> None:
        self._pool.submit(self._respond, Request(request))

    def close(self) -> None:
        self._pool.shutdown()

    def _respond(self, request: Request) -> None:
        try:
            request.send(self._answer(request.inputs))
        except Exception as error:
            cause = str(error) if isinstance(error, StageError) else traceback.format_exc()
            request.send(RequestError("dispatch", cause, "INTERNAL"))


def _request_id(request: Any) -> str:
    try:
        return str(request.request_id())
    except UnicodeDecodeError:
        return ""


def _finite(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        return 0
    return number if math.isfinite(number) else 0
