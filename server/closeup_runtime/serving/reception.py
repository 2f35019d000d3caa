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
from closeup_runtime.cascade.dispatch import Dispatcher
from closeup_runtime.cascade.stages import Stages
from closeup_runtime.contract.errors import (
    ModelError,
    RequestError,
    quoted,
    shared_memory_full,
    unavailable,
)
from closeup_runtime.frame_store import FrameStore
from closeup_runtime.serving import metrics
from closeup_runtime.serving.admission import Admission, Capacity
from closeup_runtime.serving.call import Call, Request
from closeup_runtime.serving.inner_models import InnerModels
from closeup_runtime.serving.isolation import Isolation
from closeup_runtime.serving.metrics import Metrics, Registry
from closeup_runtime.settings import Settings
from closeup_runtime.supervisor.clock import Clock
from closeup_runtime.tensors import Array, Infer

Result = TypeVar("Result")

_WATCH_SECONDS = 0.1
_NO_SHARED_MEMORY = re.compile(r"Failed to increase the shared memory|No space left on device")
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
    dispatcher: Dispatcher
    admission: Admission
    isolation: Isolation
    metrics: Metrics
    missing_model: Callable[[], RequestError | None]

    def attempt(self, call: Call, pixels: int, work: Callable[[], Result]) -> Result:
        """One trip into the inner models. The supervisor expects progress while it lasts."""
        call.check()
        try:
            with self.metrics.raised(metrics.PIXELS, max(pixels, 1)):
                return work()
        except ModelError:
            call.check()
            raise


Door = Callable[[Call], str]


class Reception:
    """Answers from threads, one for each accepted request, so that `execute` returns at once.

    A model that waited in `execute` would hold its instance, and the models behind it would
    never see a batch. Decoupled mode would cure that too, but it doesn't work over plain HTTP.
    """

    def __init__(
        self,
        model: str,
        worker: str | None,
        settings: Settings,
        capacity: Capacity,
        triton: Triton,
        store: FrameStore | None,
        make_door: Callable[[Services], Door],
    ) -> None:
        self._model, self._settings, self._triton = model, settings, triton
        self._flags = flags.Flags(flags.folder())
        self._metrics = Metrics(model, worker, triton.metric)
        self._admission = admission = Admission(capacity, flags.folder() / f"{model}.pixels")
        self._inner = inner = InnerModels(
            settings.models, triton.infer, triton.is_ready, self._flags
        )
        stages = Stages(inner.infer, capacity.calls_in_flight, admission.running_requests)
        dispatcher = Dispatcher(settings, inner.infer, stages, store)
        isolation = Isolation(
            flags.folder(), settings.name, on_retry=lambda: self._metrics.add(metrics.RETRIES)
        )
        self._door = make_door(
            Services(settings, dispatcher, admission, isolation, self._metrics, inner.missing)
        )
        self._clock = Clock()
        self._open: set[Call] = set()
        self._pool = ThreadPoolExecutor(capacity.requests)
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def is_open(self) -> bool:
        return not self._flags.is_set(flags.DRAINING)

    def submit(self, request: Request) -> None:
        call = Call(request, self._settings.limits.request_seconds, self._clock)
        try:
            with ExitStack() as place:
                # Counted before the flag is read, so that a drain can't overlook it.
                place.enter_context(self._metrics.in_flight())
                if not self.is_open:
                    raise unavailable("shutting_down", "this server takes no more requests")
                size = sum(map(_size, request.inputs.values()))
                place.enter_context(self._admission.take_place(size))
                self._open.add(call)
                self._pool.submit(self._serve, call, place.pop_all())
        except RequestError as error:
            self._fail(call, error)

    def close(self) -> None:
        self._pool.shutdown()
        self._closed.set()
        self._watcher.join()
        self._metrics.publish()

    def _serve(self, call: Call, place: ExitStack) -> None:
        with place:
            try:
                result = self._door(call)
                self._inner.check_trusted()
                if call.answer(result):
                    self._metrics.add(metrics.REQUESTS, outcome="ok")
                    self._metrics.observe(metrics.LATENCY, call.age)
            except RequestError as error:
                self._fail(call, error)
            except ModelError as error:
                self._fail(call, self._explain(call, str(error)), str(error))
            except Exception as error:
                self._fail(call, self._explain(call, str(error)), traceback.format_exc())
            finally:
                self._open.remove(call)

    def _watch(self) -> None:
        """A thread that waits for a model can't look up, so this one answers in its place."""
        was_idle = True
        while not self._closed.wait(_WATCH_SECONDS):
            self._clock.advance()
            calls = list(self._open)
            # Whatever fails now is tried again in a moment, and this thread must outlive it.
            for call in calls:
                with suppress(Exception):
                    self._drop_if_abandoned(call)
            with suppress(Exception):
                self._metrics.publish(max((x.age for x in calls), default=None if was_idle else 0))
                was_idle = not calls

    def _drop_if_abandoned(self, call: Call) -> None:
        try:
            call.check()
        except RequestError as error:
            self._fail(call, error)

    def _explain(self, call: Call, cause: str) -> RequestError:
        if _NO_SHARED_MEMORY.search(cause):
            return shared_memory_full()
        cause = f"an inner model failed; the server's log has request {quoted(call.id)}"
        return self._inner.missing() or RequestError("internal", cause, "INTERNAL")

    def _fail(self, call: Call, error: RequestError, details: str = "") -> None:
        if not call.answer(error):
            return
        self._metrics.add(metrics.REQUESTS, outcome=error.code)
        # Only these messages quote what the caller sent, which could be a misplaced image.
        said = error.code if error.code.startswith("parameter_") else str(error)
        if details:
            said = f"{error.code}: {' '.join(details.split())[-_MOST_LOGGED:]}"
        line = f"{self._model}: request {quoted(call.id)} failed after {call.age:.3f} s: {said}"
        self._triton.log(line, is_our_fault=error.status == "INTERNAL")


def _size(tensor: Array) -> int:
    return sum(map(len, tensor.flat)) if tensor.dtype == object else tensor.nbytes
