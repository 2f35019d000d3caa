"""What is done to the server while the clients send. Only a kill or a stop may lose a request."""

import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks import calls
from benchmarks.cascades import Running
from benchmarks.soak.memory import name_of
from benchmarks.soak.tally import ANSWER_SECONDS, Tally
from closeup_server.machine.cores import usable_cores

# Both are longer than the default stall_seconds.
_PAUSE_SECONDS = 20
_STARVED_SECONDS = 30
_HOGS_FOR_A_CORE = 4
# With these, a stop comes over a minute after a kill, so the supervisor sees no crash loop.
_REST_SECONDS = 15


def inflict(running: Running, file: bytes, tally: Tally, end: float) -> int:
    """In whole rounds, and at least one. Returns how many."""
    chance, rounds = random.Random(0), 0
    faults: list[Callable[[], None]] = [
        partial(_pause, running),
        partial(_signal_one, running, signal.SIGKILL, chance, file, tally),
        _starve,
        partial(_signal_one, running, signal.SIGSTOP, chance, file, tally),
    ]
    while not rounds or time.perf_counter() < end:
        for fault in faults:
            time.sleep(_REST_SECONDS)
            fault()
        rounds += 1
    return rounds


def _pause(running: Running) -> None:
    """The whole server, as `docker pause` does."""
    with ExitStack() as paused:
        for each in running.processes:
            each.suspend()
            paused.callback(each.resume)
        time.sleep(_PAUSE_SECONDS)


def _starve() -> None:
    # Each ends by itself, also if this process is killed.
    spin = f"import signal\nsignal.alarm({_STARVED_SECONDS})\nwhile True: pass"
    count = _HOGS_FOR_A_CORE * usable_cores()
    # Linux may share the CPU among sessions first, and the server has one of its own.
    command = [sys.executable, "-c", spin]
    for hog in [subprocess.Popen(command, start_new_session=True) for _ in range(count)]:
        hog.wait()


def _signal_one(
    running: Running, how: signal.Signals, chance: random.Random, file: bytes, tally: Tally
) -> None:
    """Triton or a model's process. Returns when `file` is answered again."""
    victim = chance.choice(running.processes[1:])
    what, start = f"{how.name} to {name_of(victim)}", time.perf_counter()
    victim.send_signal(how)
    with calls.connect(running) as client:
        while victim.is_running() or calls.send(client, file).result().outcome != "ok":
            if time.perf_counter() > start + ANSWER_SECONDS:
                break
            time.sleep(0.2)
    tally.outages.append((what, start, time.perf_counter()))
