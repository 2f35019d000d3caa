"""Start, watch, restart, drain."""

import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

from closeup_runtime.flags import BROKEN, DRAINING, Flags
from closeup_runtime.supervisor import run_folder, trial
from closeup_runtime.supervisor.clock import Clock
from closeup_runtime.supervisor.health import READY
from closeup_runtime.supervisor.process import TritonProcess
from closeup_runtime.supervisor.target import SupervisorError, Target
from closeup_runtime.supervisor.watchdog import Samples, Watchdog

# The first of these drains. A second one, or any other, stops at once.
_DRAINING_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*_DRAINING_SIGNALS, signal.SIGHUP, signal.SIGQUIT}
_TICK_SECONDS = 0.1
_SAMPLE_SECONDS = 1
# The cause of a failure reaches Triton's log a moment after the answer.
_LOGGING_SECONDS = 1
# Building TensorRT engines takes minutes.
_START_SECONDS = 1800
# So many faults in a row, each sooner than this after the start, are a crash loop.
_MOST_FAULTS = 8
_STEADY_SECONDS = 60


class _FaultError(Exception):
    """Triton must be started again."""


class _StopError(Exception):
    """Triton must end now."""


class Supervisor:
    """Must run on the main thread. `say` takes a line for the operator; the first is "ready"."""

    def __init__(
        self,
        target: Target,
        folder: Path,
        say: Callable[[str], None],
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self._target, self._folder = target, folder
        self._say, self._is_wanted = say, is_wanted
        self._flags, self._clock = Flags(folder), Clock()
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        # Of each cascade at the first start. After a restart, callers are already sending work.
        self._trial_seconds: list[float] | None = None
        self._ready_since: float | None = None
        self._is_draining = False

    def run(self) -> None:
        """Returns after a signal. Raises if Triton can't be started, or kept running."""
        # Not sigtimedwait: after SIGSTOP and SIGCONT, Python's can return a signal that never came.
        for each in _SIGNALS:
            signal.signal(each, lambda number, _frame: self._signals.put(number))
        faults = 0
        with run_folder.owned(self._folder):
            while True:
                self._ready_since = None
                try:
                    return self._run_once()
                except _StopError:
                    return None
                except _FaultError as fault:
                    steady = self._clock.now - _STEADY_SECONDS
                    faults = 1 if self._ready_since and self._ready_since < steady else faults + 1
                    self._give_up_or_not(str(fault), faults)

    def _give_up_or_not(self, fault: str, faults: int) -> None:
        if self._trial_seconds is None:
            raise SupervisorError(f"{fault} before it was ready.")
        if self._is_draining:
            raise SupervisorError(f"{fault} while the last requests were being finished.")
        if faults >= _MOST_FAULTS:
            raise SupervisorError(
                f"Giving up after {faults} faults in a row. The last: {fault}. Check that memory "
                "has not run out, and look in Triton's log for an upload that precedes each."
            )
        self._say(f"{fault}. Restarting Triton.")

    def _run_once(self) -> None:
        run_folder.check_shared_memory()
        self._flags.clear(BROKEN)
        triton = TritonProcess(self._target, self._folder)
        try:
            self._start(triton)
            self._watch(triton)
            triton.stop()
        finally:
            self._flags.clear(READY)
            triton.kill()

    def _start(self, triton: TritonProcess) -> None:
        """Triton opens its ports only once every model has loaded and run its model_warmup."""
        deadline = self._clock.now + _START_SECONDS
        trials: Future[list[float]] | None = None
        while not (trials and trials.done()):
            self._tick(triton)
            if self._is_draining:
                raise _StopError
            if self._clock.now > deadline:
                raise _FaultError(f"Triton took over {_START_SECONDS} s")
            if trials is None and (fault := triton.fault_in_loading(self._clock.now)):
                raise _FaultError(fault)
            if trials is None and self._sample():
                triton.find_models()
                trials = _in_a_thread(self._try_cascades)
        try:
            seconds = trials.result()
            self._trial_seconds = self._trial_seconds or seconds
        except (SupervisorError, OSError, HTTPException) as error:
            if isinstance(error, SupervisorError) and self._trial_seconds is None:
                time.sleep(_LOGGING_SECONDS)
                raise
            fault = triton.fault(self._clock.now)
            raise _FaultError(fault or f"A trial request failed ({error})") from error
        self._ready_since = self._clock.now
        self._flags.set(READY)
        self._say("ready")

    def _try_cascades(self) -> list[float]:
        return [trial.run(self._target.http, each, self._clock) for each in self._target.cascades]

    def _watch(self, triton: TritonProcess) -> None:
        """Returns when a drain is complete."""
        cascades = self._target.cascades
        watchdogs = list(map(Watchdog, cascades, self._trial_seconds or []))
        retrial: Future[list[float]] | None = None
        sampled = 0.0
        while True:
            self._tick(triton)
            if not self._is_draining and self._clock.now < sampled + _SAMPLE_SECONDS:
                continue
            samples, sampled = self._sample(), self._clock.now
            for watchdog in watchdogs:
                if fault := watchdog.fault(samples, sampled):
                    raise _FaultError(fault)
                # Bad uploads fail too, so a good one decides.
                if (
                    samples
                    and self._target.has_fixed_models
                    and watchdog.only_fails(samples, sampled)
                ):
                    retrial = retrial or _in_a_thread(self._try_cascades)
            if retrial and retrial.done():
                if error := retrial.exception():
                    raise _FaultError(f"A trial request failed ({error})")
                retrial = None
            if not self._is_draining:
                self._flags.set(READY)
            elif samples and not samples.over_all_models("closeup_requests_in_flight"):
                # The last answers are still on their way out.
                return self._tick(triton)

    def _tick(self, triton: TritonProcess) -> None:
        with suppress(queue.Empty):
            received = self._signals.get(timeout=_TICK_SECONDS)
            if self._is_draining or received not in _DRAINING_SIGNALS:
                raise _StopError
            self._is_draining = True
            self._flags.clear(READY)
            self._flags.set(DRAINING)
        if not self._is_wanted():
            raise _StopError
        self._clock.advance()
        if fault := triton.fault(self._clock.now):
            raise _FaultError(fault)
        if self._flags.is_set(BROKEN):
            raise _FaultError("Triton has given up on a model's process")

    def _sample(self) -> Samples | None:
        try:
            status, text = self._target.metrics.ask("/metrics", _SAMPLE_SECONDS)
        except (OSError, HTTPException):
            return None
        return Samples(text) if status == 200 and "nv_" in text else None


def _in_a_thread(work: Callable[[], list[float]]) -> Future[list[float]]:
    """A daemon, unlike an executor's threads, doesn't delay the exit."""
    future: Future[list[float]] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
