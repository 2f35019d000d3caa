"""What both public models do around a request: admit it, watch it, answer it once, count it."""

import re
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

from closeup_runtime import flags
from closeup_runtime.contract.errors import (
    RequestError,
    StageError,
    quoted,
    shared_memory_full,
    unavailable,
)
from closeup_runtime.serving.admission import Admission, Capacity
from closeup_runtime.serving.call import Call, Request
from closeup_runtime.serving.isolation import Isolation
from closeup_runtime.serving.metrics import Metrics, Registry, raised
from closeup_runtime.settings import Settings
from closeup_runtime.tensors import Array, Infer

Result = TypeVar("Result")

_WATCH_SECONDS = 0.5
_NO_SHARED_MEMORY = re.compile(r"Failed to increase the shared memory|No space left on device")
_DEAD_PROCESS = re.compile(r"Stub process .* is not healthy|Stub unhealthy")
_MOST_LOGGED = 2000


class Triton(Protocol):
    """The module closeup_runtime.triton, which can be imported only inside Triton."""

    @property
    def infer(self) -> Infer: ...
    @property
    def metric(self) -> Registry: ...
    def is_ready(self, model: str) -> bool: ...
    def log(self, line: str, *, is_our_fault: bool) -> None: ...


@dataclass(frozen=True)
class Services:
    """What a public model's logic works with."""

    settings: Settings
    infer: Infer
    admission: Admission
    isolation: Isolation
    metrics: Metrics
    missing_model: Callable[[], RequestError | None]

    def attempt(self, call: Call, pixels: int, work: Callable[[], Result]) -> Result:
        """One trip into the inner models. The supervisor expects progress while it lasts."""
        call.check()
        try:
            with raised(self.metrics.pixels, max(pixels, 1)):
                return work()
        except StageError:
            call.check()
            raise


Door = Callable[[Call], Array]


class Reception:
    """Answers from threads, one for each accepted request, so that `execute` returns at once.

    A model that waited in `execute` would hold its instance, and the stages behind it would
    never see a batch. Decoupled mode would cure that too, but it doesn't work over plain HTTP.
    """

    def __init__(
        self,
        model: str,
        settings: Settings,
        capacity: Capacity,
        triton: Triton,
        make_door: Callable[[Services], Door],
    ) -> None:
        self._model, self._settings, self._triton = model, settings, triton
        self._flags = flags.Flags(flags.folder())
        self._metrics = Metrics(model, triton.metric)
        self._admission = Admission(capacity)
        isolation = Isolation(
            flags.folder(), settings.name, on_retry=lambda: self._metrics.retries.increment(1)
        )
        self._door = make_door(
            Services(
                settings,
                triton.infer,
                self._admission,
                isolation,
                self._metrics,
                self._missing_model,
            )
        )
        self._open: dict[str, Call] = {}
        self._pool = ThreadPoolExecutor(capacity.requests)
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def is_open(self) -> bool:
        return not self._flags.is_set(flags.DRAINING)

    def submit(self, request: Request) -> None:
        call = Call(request, self._settings.limits.request_seconds)
        try:
            with ExitStack() as place:
                # Counted before the flag is read, so that a drain can't overlook it.
                place.enter_context(raised(self._metrics.in_flight, 1))
                if not self.is_open:
                    raise unavailable("shutting_down", "this server takes no more requests")
                size = sum(map(_size, request.inputs.values()))
                place.enter_context(self._admission.take_place(size))
                self._open[call.ticket] = call
                self._pool.submit(self._serve, call, place.pop_all())
        except RequestError as error:
            self._fail(call, error)

    def close(self) -> None:
        self._pool.shutdown()
        self._closed.set()
        self._watcher.join()

    def _serve(self, call: Call, place: ExitStack) -> None:
        with place:
            try:
                if call.answer(self._door(call)):
                    self._metrics.outcome("ok").increment(1)
                    self._metrics.latency.observe(call.age)
            except RequestError as error:
                self._fail(call, error)
            except StageError as error:
                self._fail(call, self._explain(call, str(error)), str(error))
            except Exception as error:
                self._fail(call, self._explain(call, str(error)), traceback.format_exc())
            finally:
                del self._open[call.ticket]
                self._flags.clear(call.ticket)

    def _watch(self) -> None:
        """A thread that waits for a stage can't look up, so this one answers in its place."""
        while not self._closed.wait(_WATCH_SECONDS):
            calls = list(self._open.values())
            # Whatever fails now is tried again in a moment, and this thread must outlive it.
            with suppress(Exception):
                self._metrics.oldest.set(max((call.age for call in calls), default=0))
            for call in calls:
                with suppress(Exception):
                    self._drop_if_abandoned(call)

    def _drop_if_abandoned(self, call: Call) -> None:
        try:
            call.check()
        except RequestError as error:
            self._flags.set(call.ticket)
            if call.ticket not in self._open:
                self._flags.clear(call.ticket)
            self._fail(call, error)

    def _explain(self, call: Call, cause: str) -> RequestError:
        if _NO_SHARED_MEMORY.search(cause):
            return shared_memory_full()
        if _DEAD_PROCESS.search(cause):
            return unavailable("model_unavailable", "a model's process has died")
        cause = f"a stage failed; the server's log has request {quoted(call.id)}"
        return self._missing_model() or RequestError("internal", cause, "INTERNAL")

    def _missing_model(self) -> RequestError | None:
        for model in self._settings.inner_models:
            if not self._triton.is_ready(model):
                return unavailable("model_unavailable", f"the model {model} is not loaded")
        return None

    def _fail(self, call: Call, error: RequestError, details: str = "") -> None:
        if not call.answer(error):
            return
        self._metrics.outcome(error.code).increment(1)
        # Only these messages quote what the caller sent, which could be a misplaced image.
        said = error.code if error.code.startswith("parameter_") else str(error)
        if details:
            said = f"{error.code}: {' '.join(details.split())[-_MOST_LOGGED:]}"
        line = f"{self._model}: request {quoted(call.id)} failed after {call.age:.3f} s: {said}"
        self._triton.log(line, is_our_fault=error.status == "INTERNAL")


def _size(tensor: Array) -> int:
    return sum(map(len, tensor.flat)) if tensor.dtype == object else tensor.nbytes
