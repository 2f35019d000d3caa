"""Keeps several images in flight, and gives each answer in order as soon as it is there."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable
from concurrent import futures
from typing import Any, TypeVar

from closeup._transport.prefetch import Prefetcher
from closeup._types import ImageSource

Prepared = TypeVar("Prepared")
Answer = TypeVar("Answer")

# A source may be silent for long, and a Ctrl-C that reaches another thread doesn't wake this one.
_WAKE_SECONDS = 0.2


def in_order(
    images: Iterable[ImageSource],
    prepare: Callable[[ImageSource], Prepared],
    send: Callable[[Prepared], futures.Future[Answer]],
    concurrency: int,
) -> Generator[Answer, None, None]:
    """Yields each image's answer. If the source raises, those under way come first."""
    source = Prefetcher(images, prepare, may_block=concurrency == 1)
    pending: deque[futures.Future[Answer]] = deque()
    try:
        while True:
            while len(pending) == concurrency or (source.blocks and pending and pending[0].done()):
                yield _first(pending)
            taking = source.take()
            while not taking.done():
                awaited: list[futures.Future[Any]] = [taking, *itertools.islice(pending, 1)]
                futures.wait(awaited, _WAKE_SECONDS, futures.FIRST_COMPLETED)
                if pending and pending[0].done():
                    yield _first(pending)
            if taking.exception() or (prepared := taking.result()) is None:
                break
            pending.append(send(prepared))
        while pending:
            yield _first(pending)
        taking.result()
    finally:
        for each in pending:
            each.cancel()
        source.close(wait=True)


def _first(pending: deque[futures.Future[Answer]]) -> Answer:
    """Awaits the oldest answer in the queue, where Ctrl-C cancels it too, and takes it out."""
    pending[0].exception()
    return pending.popleft().result()


async def in_order_async(
    images: Iterable[ImageSource] | AsyncIterable[ImageSource],
    prepare: Callable[[ImageSource], Prepared],
    send: Callable[[Prepared], asyncio.Task[Answer]],
    concurrency: int,
) -> AsyncGenerator[Answer, None]:
    """Does for asyncio what `in_order` does."""
    source = aiter(images) if isinstance(images, AsyncIterable) else Prefetcher(images, prepare)
    pending: deque[asyncio.Task[Answer]] = deque()

    async def take() -> bool:
        if isinstance(source, Prefetcher):
            prepared = await asyncio.wrap_future(source.take())
        else:
            try:
                prepared = await asyncio.to_thread(prepare, await anext(source))
            except StopAsyncIteration:
                prepared = None
        if prepared is not None:
            pending.append(send(prepared))
        return prepared is not None

    taking = asyncio.create_task(take())
    try:
        while not taking.done() or (not taking.exception() and taking.result()):
            if taking.done() and len(pending) < concurrency:
                taking = asyncio.create_task(take())
            elif pending and (pending[0].done() or taking.done()):
                yield await pending.popleft()
            else:
                first = itertools.islice(pending, 1)
                await asyncio.wait([taking, *first], return_when=asyncio.FIRST_COMPLETED)
        while pending:
            yield await pending.popleft()
        taking.result()
    finally:
        for each in (taking, *pending):
            each.cancel()
        if isinstance(source, Prefetcher):
            source.close(wait=False)
