"""The client for asyncio. Its methods are `Client`'s, which describes them."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from closeup._base_client import BaseClient
from closeup._client import Client
from closeup._description import Cascade
from closeup._errors import CloseupError
from closeup._objects import Classification
from closeup._results import Result
from closeup._tracking.entry import in_a_thread, track_async
from closeup._tracking.records import Lines, Track, TrackedFrame
from closeup._tracking.zones import Zones
from closeup._types import Array, Boxes, FilePath, ImageSource, Names, VideoSource

if TYPE_CHECKING:
    from closeup.watch import Event


class AsyncClient(BaseClient):
    """A connection for asyncio. Tasks may share it, and it can move to another event loop.

    >>> async with AsyncClient("grpc://localhost:8001") as client:
    ...     result = await client.predict("dog.jpg")
    """

    async def predict(
        self,
        image: ImageSource,
        *,
        min_score: float | None = None,
        classes: Names | None = None,
        max_objects: int | None = None,
        classifiers: Names | None = None,
        top_k: int | None = None,
        boxes: Boxes | None = None,
        masks: bool | None = None,
        rgb: bool = False,
        jpeg_quality: int | None = None,
        **per_classifier: float,
    ) -> Result:
        """Finds and classifies the objects in a photo. A thread reads and encodes it."""
        parameters = self._core.photo_parameters(
            min_score=min_score,
            classes=classes,
            max_objects=max_objects,
            classifiers=classifiers,
            top_k=top_k,
            boxes=boxes,
            masks=masks,
            **per_classifier,
        )
        upload = await asyncio.to_thread(self._core.upload, image, rgb, jpeg_quality)
        return await self._core.predict(upload, parameters)

    async def predict_many(
        self,
        images: Iterable[ImageSource] | AsyncIterable[ImageSource],
        *,
        concurrency: int = 8,
        rgb: bool = False,
        jpeg_quality: int | None = None,
        **parameters: Any,
    ) -> AsyncGenerator[Result | CloseupError, None]:
        """Yields each image's result or its error, in order."""
        from closeup._transport.many import in_order_async

        core = self._core
        encoded = core.many_parameters(images, concurrency, parameters)
        outcomes = in_order_async(
            images,
            partial(core.upload_or_error, rgb=rgb, jpeg_quality=jpeg_quality),
            lambda upload: asyncio.create_task(core.result_or_error(upload, encoded)),
            concurrency,
        )
        async with aclosing(outcomes):
            async for outcome in outcomes:
                yield outcome

    def track(
        self,
        source: VideoSource,
        *,
        lines: Lines = (),
        zones: Zones = (),
        fps: float | None = None,
        stop: threading.Event | None = None,
        concurrency: int | None = None,
        rgb: bool = False,
        jpeg_quality: int | None = None,
        ca_file: FilePath | None = None,
        **parameters: Any,
    ) -> AsyncGenerator[TrackedFrame | Track, None]:
        """Each frame of a video with its tracked objects, and each track as it ends."""
        parameters |= {"lines": lines, "zones": zones, "fps": fps, "concurrency": concurrency}
        parameters |= {"rgb": rgb, "jpeg_quality": jpeg_quality, "ca_file": ca_file}
        return track_async(self._core, source, stop, **parameters)

    def watch(
        self, site: FilePath, *, stop: threading.Event | None = None, **options: Any
    ) -> AsyncGenerator["Event", None]:
        """Watches the cameras of a site's file, and yields each event as it happens."""
        from closeup.watch import WatchJob

        job, client = WatchJob(site, **options), Client(**self._settings)
        return in_a_thread(lambda _loop, left: job._events(client, [stop, left]))

    async def classify(
        self,
        crops: Iterable[ImageSource],
        *,
        classifier: str | None = None,
        top_k: int | None = None,
        min_score: float | None = None,
        rgb: bool = False,
    ) -> list[list[Classification]]:
        """Classifies your own crops, of any size, and gives each its classes, best first."""
        make = self._core.crop_calls
        calls = await asyncio.to_thread(make, crops, rgb, classifier, top_k, min_score)
        return await self._core.classify(calls)

    async def features(
        self, crops: Iterable[ImageSource], *, classifier: str | None = None, rgb: bool = False
    ) -> Array:
        """Gives a row for each crop, from a classifier with `output = "features"`."""
        calls = await asyncio.to_thread(self._core.crop_calls, crops, rgb, classifier)
        return await self._core.features(calls)

    async def describe(self) -> Cascade:
        """The served labels and classifiers."""
        return await self._core.describe()

    async def wait_until_ready(self, timeout: float = 60) -> None:
        """Raises UnavailableError if the cascade doesn't answer within so many seconds."""
        await self._core.wait_until_ready(timeout)

    async def close(self) -> None:
        """Calls in flight end with a CloseupError."""
        await self._core.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
