"""The blocking client."""

import threading
import weakref
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from closeup._base_client import BaseClient
from closeup._description import Cascade
from closeup._errors import CloseupError
from closeup._objects import Classification
from closeup._results import Result
from closeup._tracking.entry import track
from closeup._tracking.records import Lines, Track, TrackedFrame
from closeup._tracking.zones import Zones
from closeup._types import Array, Boxes, FilePath, ImageSource, Names, VideoSource

if TYPE_CHECKING:
    from closeup.watch import Event


class Client(BaseClient):
    """A connection to a Closeup cascade. Threads may share it.

    >>> with Client("grpc://localhost:8001") as client:
    ...     result = client.predict("dog.jpg")
    """

    def _start(self) -> None:
        from closeup._transport.loop_thread import LoopThread

        self._loop = LoopThread(self._core)
        weakref.finalize(self, self._loop.stop)

    def predict(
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
        """Finds and classifies the objects in a photo.

        image: a path, a file's bytes, a binary file, a PIL image, or an OpenCV array.
        boxes: rows of x1, y1, x2, y2, with a label or class id if you like. They replace detection.
        masks: False leaves out a segmentation model's masks.
        rgb: the array is RGB or RGBA, not BGR or BGRA.
        jpeg_quality: sends pixels as a JPEG, for a slow link. Otherwise nothing is lost.

        A keyword that is left out takes the server's value. One classifier's own parameters are
        written `**{"imagenet.top_k": 5, "imagenet.min_score": 0.1}`.
        """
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
        upload = self._core.upload(image, rgb, jpeg_quality)
        return self._loop.run(self._core.predict(upload, parameters))

    def predict_many(
        self,
        images: Iterable[ImageSource],
        *,
        concurrency: int = 8,
        rgb: bool = False,
        jpeg_quality: int | None = None,
        **parameters: Any,
    ) -> Iterator[Result | CloseupError]:
        """Yields each image's result or its error, in order. The keywords are `predict`'s.

        It takes at most `concurrency` images ahead of the one that it has yielded, in a thread of
        its own unless `concurrency` is 1. If the server restarts, it waits.
        """
        from closeup._transport.many import in_order

        core = self._core
        encoded = core.many_parameters(images, concurrency, parameters)
        return in_order(
            images,
            partial(core.upload_or_error, rgb=rgb, jpeg_quality=jpeg_quality),
            lambda upload: self._loop.submit(core.result_or_error(upload, encoded)),
            concurrency,
        )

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
    ) -> Generator[TrackedFrame | Track, None, None]:
        """Each frame of a video with its tracked objects, and each track as it ends.

        source: a file, an rtsp:// or http:// URL, a camera's number, or an iterable of images or
            of (seconds, image) pairs.
        lines: rows of x1, y1, x2, y2 in pixels. A track lists its crossings of them.
        zones: each one's points, by its name. A track lists its visits to them.
        fps: track at most this many frames a second. For images without times, it is their rate.
        stop: once it is set, the open tracks end, and then the iteration does.
        concurrency: frames in flight; 8, or 2 for a live source.
        ca_file: PEM certificates to trust for the source's TLS, besides the usual ones.

        The other keywords are `predict`'s. It needs the [video] extra.
        """
        parameters |= {"lines": lines, "zones": zones, "fps": fps, "concurrency": concurrency}
        parameters |= {"rgb": rgb, "jpeg_quality": jpeg_quality, "ca_file": ca_file}
        # By way of `self`, which keeps the client open for as long as the events are read.
        return track(self._core, lambda call: self._loop.submit(call), source, stop, **parameters)

    def watch(
        self, site: FilePath, *, stop: threading.Event | None = None, **options: Any
    ) -> Generator["Event", None, None]:
        """Watches the cameras of a site's file, and yields each event as it happens.

        It ends when `stop` is set, or when the site's files have ended. The other keywords are
        those of `closeup.watch.WatchJob`, such as `snapshots`. It needs the [watch] extra.
        """
        from closeup.watch import WatchJob

        return WatchJob(site, **options).events(self, stop=stop)

    def classify(
        self,
        crops: Iterable[ImageSource],
        *,
        classifier: str | None = None,
        top_k: int | None = None,
        min_score: float | None = None,
        rgb: bool = False,
    ) -> list[list[Classification]]:
        """Classifies your own crops, of any size, and gives each its classes, best first.

        `classifier` may be left out if the cascade has only one.
        """
        calls = self._core.crop_calls(crops, rgb, classifier, top_k, min_score)
        return self._loop.run(self._core.classify(calls))

    def features(
        self, crops: Iterable[ImageSource], *, classifier: str | None = None, rgb: bool = False
    ) -> Array:
        """Gives a row for each crop, from a classifier with `output = "features"`."""
        return self._loop.run(self._core.features(self._core.crop_calls(crops, rgb, classifier)))

    def describe(self) -> Cascade:
        """The served labels and classifiers."""
        return self._loop.run(self._core.describe())

    def wait_until_ready(self, timeout: float = 60) -> None:
        """Raises UnavailableError if the cascade doesn't answer within so many seconds."""
        self._loop.run(self._core.wait_until_ready(timeout))

    def close(self) -> None:
        """Closes the connection, from any thread. Calls in flight end with a CloseupError."""
        self._loop.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
