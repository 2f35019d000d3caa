"""Runs a job's sources in threads, so that Ctrl-C never lands in the middle of a row or a frame."""

import logging
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent import futures
from typing import Any

# It works until it is done, or until the event is set.
Task = Callable[[threading.Event], None]

# A signal may reach any thread, and Python handles it only once the main one runs.
_WAKE_SECONDS = 0.2

log = logging.getLogger(__name__)


def run_all(
    tasks: Sequence[Task],
    stop: threading.Event | None,
    abort: Callable[[], None],
    limited: Collection[Task] = (),
    most_limited: int = 1,
) -> None:
    """Runs the tasks until they end, one raises, `stop` is set, or Ctrl-C comes.

    The `limited` ones take turns. A second Ctrl-C calls `abort`, which must make them all fail.
    """
    ending, running = threading.Event(), []
    with (
        futures.ThreadPoolExecutor(most_limited) as in_turn,
        futures.ThreadPoolExecutor(len(tasks)) as at_once,
    ):
        try:
            for task in tasks:
                running.append((in_turn if task in limited else at_once).submit(task, ending))
            while (state := futures.wait(running, _WAKE_SECONDS)).not_done:
                if (stop and stop.is_set()) or any(each.exception() for each in state.done):
                    break
        except KeyboardInterrupt:
            log.warning("Ending the open tracks. Press Ctrl-C again to leave them unclassified.")
            raise
        finally:
            ending.set()
            in_turn.shutdown(wait=False, cancel_futures=True)
            running = [each for each in running if not each.cancelled()]
            try:
                while futures.wait(running, _WAKE_SECONDS).not_done:
                    pass
            except KeyboardInterrupt:
                abort()
                raise
    for each in running:
        each.result()


def serialised(*callbacks: Callable[..., object]) -> list[Callable[..., object]]:
    """The callbacks, behind one lock."""
    lock = threading.Lock()

    def locked(callback: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: Any) -> object:
            with lock:
                return callback(*arguments)

        return call

    return list(map(locked, callbacks))
