"""The clients' ways into tracking. Nothing heavy loads until one is called."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from closeup._tracking.records import Track, TrackedFrame
from closeup._types import VideoSource

if TYPE_CHECKING:
    from closeup._tracking.server_calls import Submit
    from closeup._transport.core import Core

Item = TypeVar("Item")


def require_extra() -> None:
    from closeup_server import extras

    with extras.needed("video"):
        import av  # noqa: F401
        import scipy  # noqa: F401
        import shapely  # noqa: F401


def track(
    core: "Core",
    submit: "Submit",
    source: VideoSource,
    *stops: threading.Event | None,
    **options: Any,
) -> Generator[TrackedFrame | Track, None, None]:
    require_extra()
    from closeup._tracking import pipeline

    return pipeline.track(core, submit, source, stops, **options)


def track_async(
    core: "Core", source: VideoSource, stop: threading.Event | None, **options: Any
) -> AsyncGenerator[TrackedFrame | Track, None]:
    """As `track`. A thread decodes and tracks, and the caller's loop sends."""

    def start(loop: asyncio.AbstractEventLoop, left: threading.Event) -> Generator[Any, None, None]:
        submit = partial(asyncio.run_coroutine_threadsafe, loop=loop)
        return track(core, submit, source, stop, left, **options)

    return in_a_thread(start)


async def in_a_thread(
    start: Callable[[asyncio.AbstractEventLoop, threading.Event], Generator[Item, None, None]],
) -> AsyncGenerator[Item, None]:
    """Yields what a blocking generator does. Its event is set when the caller leaves."""
    loop, left = asyncio.get_running_loop(), threading.Event()
    thread = ThreadPoolExecutor(1, "closeup")
    items = await loop.run_in_executor(thread, start, loop, left)
    try:
        while item := await loop.run_in_executor(thread, next, items, None):
            yield item
    finally:
        # The thread may be waiting for the loop, so the loop must run until it is done.
        left.set()
        await loop.run_in_executor(thread, items.close)
        thread.shutdown(wait=False)
