"""An event loop in a thread of its own, for callers that block."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from closeup._errors import CloseupError
from closeup._transport.core import Core, closed

Answer = TypeVar("Answer")


class LoopThread:
    def __init__(self, core: Core) -> None:
        self._core = core
        # Made on first use, so that an unused client can be taken through a fork.
        self._started: tuple[asyncio.AbstractEventLoop, threading.Thread, int] | None = None
        # Reentrant, because the garbage collector may call `stop` at any moment.
        self._lock = threading.RLock()
        self._is_stopped = False

    def submit(self, work: Coroutine[Any, Any, Answer]) -> Future[Answer]:
        try:
            if self._started and self._started[2] != os.getpid():
                raise CloseupError(
                    "A used client doesn't survive a fork. Make one in each process."
                )
            with self._lock:
                if self._is_stopped:
                    raise closed()
                self._started = self._started or self._start()
                return asyncio.run_coroutine_threadsafe(work, self._started[0])
        except CloseupError:
            work.close()
            raise

    def run(self, work: Coroutine[Any, Any, Answer]) -> Answer:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            # After Ctrl-C, the server needn't finish it.
            future.cancel()

    def stop(self) -> None:
        if self._started and self._started[2] != os.getpid():
            return
        with self._lock:
            was_stopped, self._is_stopped = self._is_stopped, True
        if self._started:
            loop, thread, _ = self._started
            if not was_stopped:
                loop.call_soon_threadsafe(loop.stop)
            if threading.current_thread() is not thread:
                thread.join()

    def _start(self) -> tuple[asyncio.AbstractEventLoop, threading.Thread, int]:
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self._run, args=[loop], name="closeup", daemon=True)
        thread.start()
        return loop, thread, os.getpid()

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        loop.run_forever()
        loop.run_until_complete(self._core.close())
        # Each of these ends now that the core is closed, and a thread waits for it.
        if tasks := asyncio.all_tasks(loop):
            loop.run_until_complete(asyncio.wait(tasks))
        loop.close()
