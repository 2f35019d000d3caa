"""Takes the images of `predict_many` in a thread, so that a slow source holds up no answer."""

import contextvars
import gc
import itertools
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from types import ModuleType
from typing import Generic, TypeVar

from closeup._types import ImageSource

Prepared = TypeVar("Prepared")

# Long enough for a camera's next frame: the caller may release the camera right afterwards.
_LAST_IMAGE_SECONDS = 1
_MOST_REFERENCES = 20_000
_DEEPEST_REFERENCE = 5


class Prefetcher(Generic[Prepared]):
    """Takes and prepares images one at a time, since a source may reuse its buffer."""

    def __init__(
        self,
        images: Iterable[ImageSource],
        prepare: Callable[[ImageSource], Prepared],
        may_block: bool = False,
    ) -> None:
        self._images, self._prepare = iter(images), prepare
        self._orders: queue.SimpleQueue[Future[Prepared | None] | None] = queue.SimpleQueue()
        self.blocks = may_block or _is_bound_to_this_thread(self._images)
        # A daemon, unlike a ThreadPoolExecutor's: a source that never answers can't keep Python up.
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=[self._serve], name="closeup", daemon=True
        )
        if not self.blocks:
            self._thread.start()

    def take(self) -> Future[Prepared | None]:
        """The next image, or None after the last."""
        order: Future[Prepared | None] = Future()
        order.set_running_or_notify_cancel()
        if self.blocks:
            self._fill(order, Exception)
        else:
            self._orders.put(order)
        return order

    def close(self, wait: bool) -> None:
        self._orders.put(None)
        if wait and self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(_LAST_IMAGE_SECONDS)

    def _serve(self) -> None:
        for order in iter(self._orders.get, None):
            self._fill(order, BaseException)

    def _fill(self, order: Future[Prepared | None], passed_on: type[BaseException]) -> None:
        try:
            order.set_result(next(map(self._prepare, self._images), None))
        except passed_on as error:
            order.set_exception(error)


def _is_bound_to_this_thread(images: Iterator[ImageSource]) -> bool:
    """Whether it refers to SQLite or to a branch of `tee`, which raise in a second thread."""
    bound: tuple[type, ...] = (type(itertools.tee(())[0]),)
    if sqlite := sys.modules.get("sqlite3"):
        bound += (sqlite.Connection, sqlite.Cursor)
    level: list[object] = [images]
    for _ in range(_DEEPEST_REFERENCE):
        if any(issubclass(type(each), bound) for each in level):
            return True
        inner = (each for each in level if not issubclass(type(each), type | ModuleType))
        level = gc.get_referents(*inner)[:_MOST_REFERENCES]
    return False
