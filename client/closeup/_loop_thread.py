"""An event loop in a thread of its own, for callers that block."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from closeup._core import Core, closed
from closeup._errors import CloseupError

Answer = TypeVar("Answer")


class LoopThread:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="closeup", daemon=True)
        # Reentrant, because the garbage collector may call `stop` at any moment.
        self._lock = threading.RLock()
        self._is_stopped, self._process = False, os.getpid()
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, Answer]) -> Future[Answer]:
        if os.getpid() != self._process:
            work.close()
            raise CloseupError("A client doesn't survive a fork. Make one in each process.")
        with self._lock:
            if self._is_stopped:
                work.close()
                raise closed()
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work: Coroutine[Any, Any, Answer]) -> Answer:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            # After Ctrl-C, the server needn't finish it.
            future.cancel()

    def stop(self) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            if not self._is_stopped:
                self._is_stopped = True
                self._loop.call_soon_threadsafe(self._loop.stop)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        loop = self._loop
        loop.run_forever()
        loop.run_until_complete(self._core.close())
        # Each of these ends now that the core is closed, and a thread waits for it.
        if tasks := asyncio.all_tasks(loop):
            loop.run_until_complete(asyncio.wait(tasks))
        loop.close()
