"""Start, watch, restart, drain."""

import fcntl
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from closeup_runtime.flags import DRAINING, Flags
from closeup_runtime.supervisor import trial
from closeup_runtime.supervisor.health import READY
from closeup_runtime.supervisor.process import TritonProcess, remove_shared_memory
from closeup_runtime.supervisor.target import SupervisorError, Target
from closeup_runtime.supervisor.watchdog import Samples, Watchdog

# The first of these drains. A second one, or any other, stops at once.
_DRAINING_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*_DRAINING_SIGNALS, signal.SIGHUP, signal.SIGQUIT}
_TICK_SECONDS = 0.1
_SAMPLE_SECONDS = 1
# Building TensorRT engines takes minutes.
_START_SECONDS = 1800
# So many faults in a row, each sooner than this after the start, are a crash loop.
_MOST_FAULTS = 8
_STEADY_SECONDS = 60
# Under this much, Triton can't even report why its models fail.
_LEAST_SHARED_MEMORY = 16 << 20


class _FaultError(Exception):
    """Triton must be started again."""


class _StopError(Exception):
    """Triton must end now."""


class Supervisor:
    """Must run on the main thread. `say` takes a line for the operator; the first is "ready"."""

    def __init__(
        self,
        target: Target,
        run_folder: Path,
        say: Callable[[str], None],
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self._target, self._run_folder = target, run_folder
        self._say, self._is_wanted = say, is_wanted
        self._flags = Flags(run_folder)
        # Of each cascade at the first start. After a restart, callers are already sending work.
        self._trial_seconds: list[float] | None = None
        self._ready_since: float | None = None
        self._is_draining = False

    def run(self) -> None:
        """Returns after a signal. Raises if Triton can't be started, or kept running."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        faults = 0
        with self._own_folder():
            while True:
                self._ready_since = None
                try:
                    return self._run_once()
                except _StopError:
                    return None
                except _FaultError as fault:
                    steady = time.monotonic() - _STEADY_SECONDS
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
        _check_shared_memory()
        triton = TritonProcess(self._target, self._run_folder)
        try:
            self._start(triton)
            self._watch(triton)
            triton.stop()
        finally:
            self._flags.clear(READY)
            triton.kill()

    def _start(self, triton: TritonProcess) -> None:
        """Triton opens its ports only once every model has loaded and run its model_warmup."""
        deadline = time.monotonic() + _START_SECONDS
        trials: Future[list[float]] | None = None
        while not (trials and trials.done()):
            self._tick(triton)
            if self._is_draining:
                raise _StopError
            if time.monotonic() > deadline:
                raise _FaultError(f"Triton took over {_START_SECONDS} s")
            if trials is None and self._sample():
                triton.find_models()
                trials = _in_a_thread(self._try_cascades)
        try:
            seconds = trials.result()
            self._trial_seconds = self._trial_seconds or seconds
        except (SupervisorError, OSError, HTTPException) as error:
            if isinstance(error, SupervisorError) and self._trial_seconds is None:
                raise
            raise _FaultError(triton.fault() or f"A trial request failed ({error})") from error
        self._ready_since = time.monotonic()
        self._flags.set(READY)
        self._say("ready")

    def _try_cascades(self) -> list[float]:
        return [trial.run(self._target.http, each) for each in self._target.cascades]

    def _watch(self, triton: TritonProcess) -> None:
        """Returns when a drain is complete."""
        cascades = self._target.cascades
        watchdogs = list(map(Watchdog, cascades, self._trial_seconds or []))
        retrial: Future[list[float]] | None = None
        sampled = 0.0
        while True:
            self._tick(triton)
            if not self._is_draining and time.monotonic() < sampled + _SAMPLE_SECONDS:
                continue
            samples, sampled = self._sample(), time.monotonic()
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
        if received := signal.sigtimedwait(_SIGNALS, _TICK_SECONDS):
            if self._is_draining or received.si_signo not in _DRAINING_SIGNALS:
                raise _StopError
            self._is_draining = True
            self._flags.clear(READY)
            self._flags.set(DRAINING)
        if not self._is_wanted():
            raise _StopError
        if fault := triton.fault():
            raise _FaultError(fault)

    def _sample(self) -> Samples | None:
        try:
            status, text = self._target.metrics.ask("/metrics", _SAMPLE_SECONDS)
        except (OSError, HTTPException):
            return None
        return Samples(text) if status == 200 and "nv_" in text else None

    @contextmanager
    def _own_folder(self) -> Iterator[None]:
        folder = self._run_folder
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            cause = "in use" if isinstance(error, BlockingIOError) else error.strerror
            raise SupervisorError(
                f"Can't take {folder} ({cause}). Set CLOSEUP_RUN_FOLDER to a new folder."
            ) from error
        # A supervisor that was killed has left these.
        remove_shared_memory(folder)
        for flag in (READY, DRAINING):
            self._flags.clear(flag)
        try:
            yield
        finally:
            self._flags.remove_all()
            os.close(descriptor)


def _check_shared_memory() -> None:
    if (free := shutil.disk_usage("/dev/shm").free) < _LEAST_SHARED_MEMORY:
        raise SupervisorError(
            f"/dev/shm has only {free >> 20} MB free. Give it 2 GB (in Docker, --shm-size=2g)."
        )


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
