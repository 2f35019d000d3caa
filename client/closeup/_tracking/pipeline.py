"""One run of `client.track`: frames go to the detector in order, and tracks come out."""

import math
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any, cast

from closeup._errors import CloseupError, UnavailableError
from closeup._results import Result
from closeup._sources import sources, tls
from closeup._sources.frames import Frame, Outage
from closeup._tracking.lines import Line
from closeup._tracking.records import Lines, Track, TrackedFrame
from closeup._tracking.server_calls import ServerCalls, Submit
from closeup._tracking.tracker import SourceTracker
from closeup._transport.core import Core, Upload
from closeup._transport.many import in_order
from closeup._types import FilePath, VideoSource

# Each frame in flight adds to the delay of a live source.
_IN_FLIGHT, _LIVE_IN_FLIGHT = 8, 2

Detected = tuple[Frame, Result] | Outage


def track(
    core: Core,
    submit: Submit,
    source: VideoSource,
    stops: Iterable[threading.Event | None],
    *,
    lines: Lines = (),
    fps: float | None = None,
    concurrency: int | None = None,
    rgb: bool = False,
    jpeg_quality: int | None = None,
    ca_file: FilePath | None = None,
    **parameters: Any,
) -> Generator[TrackedFrame | Track, None, None]:
    """Checks the arguments now, and opens the source when the first event is asked for."""
    if fps is not None and not 0 < fps < math.inf:
        raise ValueError(f"fps must be above 0, not {fps}")
    # An open file and OpenCV's VideoCapture have `read`.
    if getattr(source, "ndim", 4) < 4 or isinstance(source, bytes) or hasattr(source, "read"):
        raise TypeError("This takes a video's path or URL, a camera's number, or many images.")
    if "boxes" in parameters:
        raise TypeError("track() got an unexpected keyword argument 'boxes'")
    encoded = core.many_parameters([], 1 if concurrency is None else concurrency, parameters)
    checked, done = list(map(Line.of, lines)), threading.Event()
    given = [done, *filter(None, stops)]
    if ca_file:
        tls.read_certificates(ca_file)

    def events() -> Generator[TrackedFrame | Track, None, None]:
        calls = ServerCalls(core, submit, jpeg_quality, encoded)
        opened = sources.opened(source, fps, rgb, lambda: any(x.is_set() for x in given), ca_file)
        in_flight = concurrency or (_LIVE_IN_FLIGHT if opened.is_live else _IN_FLIGHT)
        with closing(_detected(opened.frames, calls, in_flight)) as detected:
            try:
                yield from _followed(opened, detected, calls, checked)
            finally:
                done.set()

    return events()


def _detected(
    frames: Iterable[Frame | Outage], calls: ServerCalls, concurrency: int
) -> Generator[Detected, None, None]:
    taken: deque[Frame | Outage] = deque()
    nothing: Future[Any] = Future()
    nothing.set_result(None)

    def prepare(item: Any) -> Upload | Outage:
        taken.append(item)
        return item if isinstance(item, Outage) else calls.upload(item.pixels)

    def send(item: Upload | Outage) -> Future[Result | CloseupError]:
        return nothing if isinstance(item, Outage) else calls.detect(item)

    for outcome in in_order(cast(Any, frames), prepare, send, concurrency):
        if isinstance(outcome, CloseupError):
            raise outcome
        item = taken.popleft()
        yield item if isinstance(item, Outage) else (item, outcome)


def _followed(
    opened: sources.OpenSource,
    detected: Iterable[Detected],
    calls: ServerCalls,
    lines: Sequence[Line],
) -> Iterator[TrackedFrame | Track]:
    """Yields the frames and the tracks. Whatever goes wrong, those so far precede the error."""
    tracker = SourceTracker(opened.name, calls, lines, opened.duration)
    try:
        for item in detected:
            if isinstance(item, Outage):
                yield from tracker.finish()
                continue
            yield from tracker.step(item[0], calls.objects_in(item[1]))
    except Exception as error:
        yield from tracker.finish(may_ask=not isinstance(error, UnavailableError))
        raise
    yield from tracker.finish()
