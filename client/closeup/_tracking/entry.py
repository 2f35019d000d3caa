"""The clients' ways into tracking. Nothing heavy loads until one is called."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from closeup._tracking.records import Track, TrackedFrame
from closeup._types import VideoSource

if TYPE_CHECKING:
    from closeup._tracking.server_calls import Submit
    from closeup._transport.core import Core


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


async def track_async(
    core: "Core", source: VideoSource, stop: threading.Event | None, **options: Any
) -> AsyncGenerator[TrackedFrame | Track, None]:
    """As `track`. A thread decodes and tracks, and the caller's loop sends."""
    loop, left = asyncio.get_running_loop(), threading.Event()
    submit = partial(asyncio.run_coroutine_threadsafe, loop=loop)
    start = partial(track, core, submit, source, stop, left, **options)
    thread = ThreadPoolExecutor(1, "closeup")
    events = await loop.run_in_executor(thread, start)
    try:
        while event := await loop.run_in_executor(thread, next, events, None):
            yield event
    finally:
        # The thread may be waiting for the loop, so the loop must run until it is done.
        left.set()
        await loop.run_in_executor(thread, events.close)
        thread.shutdown(wait=False)
