"""One run of `client.track`: frames go to the detector in order, and tracks come out."""

import math
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from contextlib import closing
from typing import Any, cast

from closeup._errors import UnavailableError
from closeup._objects import DetectedObject
from closeup._sources import sources, tls
from closeup._sources.frames import Frame, Outage
from closeup._tracking.lines import Line
from closeup._tracking.records import Lines, Track, TrackedFrame
from closeup._tracking.server_calls import ServerCalls, Submit
from closeup._tracking.stillness import ChangeDetector
from closeup._tracking.tracker import SourceTracker, TrackerSettings
from closeup._tracking.zones import Zones, zone_list
from closeup._transport.core import Core
from closeup._transport.many import in_order
from closeup._types import FilePath, VideoSource

# Each frame in flight adds to the delay of a live source.
IN_FLIGHT, LIVE_IN_FLIGHT = 8, 2
# A file's tracker waits for a classifier only this many seconds of video after it has asked.
ANSWER_DELAY = 0.095


def track(
    core: Core,
    submit: Submit,
    source: VideoSource,
    stops: Iterable[threading.Event | None],
    *,
    lines: Lines = (),
    zones: Zones = (),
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
    shapes, done = (list(map(Line.of, lines)), zone_list(zones)), threading.Event()
    given = [done, *filter(None, stops)]
    if ca_file:
        tls.read_certificates(ca_file)

    def events() -> Generator[TrackedFrame | Track, None, None]:
        calls = ServerCalls(core, submit, jpeg_quality, encoded)
        opened = sources.opened(source, fps, rgb, lambda: any(x.is_set() for x in given), ca_file)
        delay = None if opened.is_live else ANSWER_DELAY
        settings = TrackerSettings(opened.name, *shapes, opened.duration, delay)
        in_flight = concurrency or (LIVE_IN_FLIGHT if opened.is_live else IN_FLIGHT)
        tracked = follow(opened.frames, calls, SourceTracker(calls, settings), in_flight)
        with closing(tracked):
            try:
                # Not `yield from`, which would close it before the source has been told to stop.
                for event in tracked:
                    if not isinstance(event, Outage):
                        yield event
            finally:
                done.set()

    return events()


def follow(
    frames: Iterable[Frame | Outage], calls: ServerCalls, tracker: SourceTracker, in_flight: int
) -> Generator[TrackedFrame | Track | Outage, None, None]:
    """Yields the frames and the tracks. Whatever goes wrong, those so far precede the error."""
    with closing(_detected(frames, calls, in_flight)) as detected:
        try:
            for frame, objects in detected:
                if isinstance(frame, Outage):
                    yield from tracker.finish()
                    yield frame
                    continue
                if objects is None and tracker.needs_detections:
                    objects = calls.detect(frame).result()
                yield from tracker.step(frame, objects)
        except Exception as error:
            yield from tracker.finish(may_ask=not isinstance(error, UnavailableError))
            raise
        yield from tracker.finish()


def _detected(
    frames: Iterable[Frame | Outage], calls: ServerCalls, in_flight: int
) -> Generator[tuple[Frame | Outage, list[DetectedObject] | None], None, None]:
    """Yields each frame with its objects, or with None if it looks like the last that has them."""
    taken: deque[Frame | Outage] = deque()
    changes, nothing = ChangeDetector(), Future[Any]()
    nothing.set_result(None)

    def prepare(item: Any) -> tuple[Frame | Outage, bool]:
        is_frame = isinstance(item, Frame)
        return item, is_frame and changes.passes(item, calls.size_to_send(item))

    def send(prepared: tuple[Any, bool]) -> Future[Any]:
        frame, has_changed = prepared
        taken.append(frame)
        return calls.detect(frame) if has_changed else nothing

    with closing(in_order(cast(Any, frames), prepare, send, in_flight)) as answers:
        for objects in answers:
            yield taken.popleft(), objects
