"""The job that `closeup track` runs."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from attrs import define, field

from closeup import Client, CloseupError, Track, TrackedFrame
from closeup._jobs import threads
from closeup._jobs.job import Job, optional_path
from closeup._jobs.servers import Server, open_session
from closeup._outputs import labels
from closeup._outputs.blur.search import BlurSearch
from closeup._outputs.destinations import DestinationError
from closeup._progress import OnProgress, ignore
from closeup._tracking.entry import require_extra
from closeup._tracking.lines import Line
from closeup._tracking.records import Lines
from closeup._tracking.zones import Zone, zone_list
from closeup._types import FilePath
from closeup.video import sources as source_list
from closeup.video.counts import Counts
from closeup.video.progress import SourceProgress
from closeup.video.sources import Source
from closeup.video.track_writer import SUFFIXES, TrackWriter

# Streams and cameras can't wait, so they all run. More files than this would only fill the queue.
_FILES_AT_ONCE = 4


@dataclass
class VideoSummary:
    """What a `VideoJob` has done. As text, it is the tables that end `closeup track`."""

    counts: dict[str, Counts]
    """For each source that gave a frame, by its name."""
    failed: dict[str, str]
    """Each source that could not be read to its end, and why."""
    written: list[tuple[str, Path]]
    """The outputs that are whole: "tracks", "crops", "video" or "blurred video", and where."""

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.counts.values()))


def _texts(given: FilePath | int | Iterable[FilePath | int]) -> list[str]:
    return list(map(str, [given] if isinstance(given, str | os.PathLike | int) else given))


def _lines(given: Lines) -> list[Line]:
    return list(map(Line.of, given))


@define
class VideoJob(Job):
    """Tracks several videos, streams and cameras at once, and writes what you ask for.

    >>> job = VideoJob("road.mp4", lines=[(0, 185, 640, 185)], out="tracks.csv")
    >>> print(job.run(client, classes=["car"]))
    """

    sources: list[str] = field(converter=_texts, repr=False)
    """Files, rtsp:// or http:// URLs, and cameras' numbers."""
    lines: list[Line] = field(default=(), converter=_lines, kw_only=True)
    """Rows of x1, y1, x2, y2 in pixels, whose crossings are counted."""
    zones: list[Zone] = field(default=(), converter=zone_list, kw_only=True)
    """Each one's points, by its name. The visits to them are counted and timed."""
    fps: float | None = field(default=None, kw_only=True)
    """Track at most this many frames a second."""
    concurrency: int | None = field(default=None, kw_only=True)
    """Frames of one source in flight: 8, or 2 for a live one."""
    jpeg_quality: int | None = field(default=None, kw_only=True)
    """Send frames as JPEGs, for a slow link."""
    ca_file: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """PEM certificates to trust for the sources, besides the usual ones."""
    summary: VideoSummary = field(init=False, factory=lambda: VideoSummary({}, {}, []))
    """The latest run's, also if that was interrupted."""

    def __attrs_post_init__(self) -> None:
        self._check_arguments()
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError(f"fps must be above 0, not {self.fps}")
        if self.out and self.out.suffix.lower() not in SUFFIXES:
            suffixes = ", ".join(SUFFIXES)
            raise ValueError(f"end --out in one of {suffixes}; for a video there is --draw")
        for name, video in (("draw", self.draw), ("blur", self.blur)):
            if video and video.suffix.lower() != ".mp4":
                raise ValueError(f"--{name} takes a file that ends in .mp4")

    def run(
        self,
        server: Server,
        *,
        on_event: Callable[[TrackedFrame | Track], object] = ignore,
        on_failure: Callable[[str, str], object] = ignore,
        on_progress: OnProgress = ignore,
        stop: threading.Event | None = None,
        **parameters: Any,
    ) -> VideoSummary:
        """Sends the frames to a `Client`'s server, or to a `LocalServer` that it starts.

        A source that fails goes to `on_failure` with a message, and the rest go on. Setting `stop`,
        or Ctrl-C, ends the open tracks and finishes the files. Each source has a thread, but only
        one calls back at a time. The other keywords are the parameters of `Client.predict`.
        """
        require_extra()
        self.summary = summary = VideoSummary({}, {}, [])
        sources = source_list.named(self.sources)
        # After `--draw *.mp4`, the flag's value is a user's video even if each source gets its own.
        named = list(filter(None, (self.draw, self.blur)))
        videos = [x for each in named for x in {each, *(source.own(each) for source in sources)}]
        read = [*source_list.files_read(sources), self.ca_file]
        outputs = self._guard(server, read, videos, [each.parent for each in named])
        if self.ca_file:
            from closeup._sources import tls

            tls.read_certificates(self.ca_file)
        on_event, on_failure, on_progress = threads.serialised(on_event, on_failure, on_progress)

        def fail(source: Source, message: str) -> None:
            summary.failed[source.name] = message
            on_failure(source.name, message)

        for source in sources:
            if problem := source.problem():
                fail(source, f"{source.name} {problem}")
        if not (sources := [each for each in sources if each.name not in summary.failed]):
            return summary
        with self._lock(), open_session(server, parameters) as session, ExitStack() as files:
            client, cascade, given = session
            labels.check_crops_by(self.crops_by, cascade)
            search = BlurSearch(*session) if self.blur else None
            zones = [each.name for each in self.zones]
            writer = TrackWriter(
                self, len(self.lines), zones, cascade, outputs, summary.failed, files
            )
            counts = {x.name: Counts(x.name, len(self.lines), cascade, zones) for x in sources}
            follow = partial(self._follow, client, given, writer, search, on_progress, fail)
            tasks = [partial(follow, each, [counts[each.name].add, on_event]) for each in sources]
            limited = [task for task, each in zip(tasks, sources, strict=True) if each.file]
            try:
                threads.run_all(tasks, stop, client.close, limited, _FILES_AT_ONCE)
            finally:
                summary.counts = {name: each for name, each in counts.items() if each.frames}
                summary.written[:0] = writer.finish(summary.counts.values())
        return summary

    def _follow(
        self,
        client: Client,
        parameters: dict[str, Any],
        writer: TrackWriter,
        search: BlurSearch | None,
        on_progress: OnProgress,
        fail: Callable[[Source, str], None],
        source: Source,
        readers: list[Callable[[TrackedFrame | Track], object]],
        stop: threading.Event,
    ) -> None:
        """Tracks one source, and gives each of its frames and tracks to all readers."""
        names = ("lines", "zones", "fps", "concurrency", "jpeg_quality", "ca_file")
        options = {name: getattr(self, name) for name in names}
        events = client.track(source.text, stop=stop, **options, **parameters)
        try:
            with ExitStack() as stack:
                readers.append(stack.enter_context(closing(SourceProgress(on_progress))).add)
                readers += self._video_writers(source, search, stack)
                for event in stack.enter_context(closing(events)):
                    if event.source != source.name:
                        event = replace(event, source=source.name)
                    writer.add(event, source)
                    for reader in readers:
                        reader(event)
        except DestinationError:
            raise
        except CloseupError as error:
            is_named = (error.code or "").startswith(("video_", "parameter_"))
            fail(source, f"{source.name}: " * (not is_named) + str(error))

    def _video_writers(
        self, source: Source, search: BlurSearch | None, stack: ExitStack
    ) -> Iterator[Callable[[TrackedFrame | Track], None]]:
        """The readers that write videos. `stack` finishes their files."""
        from closeup._outputs.blur.video import BlurredVideo
        from closeup._outputs.sound import Sound
        from closeup._outputs.video_file import VideoWriter

        def finish(video: VideoWriter | BlurredVideo, what: str, path: Path) -> None:
            self.summary.written.extend([(what, path)] * video.close())

        if self.draw:
            drawn = VideoWriter(path := source.own(self.draw), self.lines, self.zones, self.font)
            stack.callback(finish, drawn, "video", path)
            yield drawn.add
        if self.blur and search:
            sound = Sound.of(source.text, self.ca_file)
            blurred = BlurredVideo(path := source.own(self.blur), search, sound)
            stack.callback(finish, blurred, "blurred video", path)
            yield blurred.add
