"""The annotated video, as H.264 in MP4, which every browser plays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter
from PIL import Image, ImageDraw

from closeup import DetectedObject, Track, TrackedFrame, TrackedObject
from closeup._drawing.label_places import Rectangle
from closeup._drawing.marks import load_font
from closeup._drawing.objects import draw_on
from closeup._images import picture_of
from closeup._outputs import destinations
from closeup._outputs.guard import MP4_METADATA, replacing
from closeup._tracking.lines import Line
from closeup._tracking.zones import Zone

_TICK = Fraction(1, 1000)
_BT709 = 1


class VideoWriter:
    """Draws one source's video. It has the size of its first frame, and keeps each frame's time.

    The file gets its name only once it is whole.
    """

    def __init__(
        self, path: Path, lines: Sequence[Line], zones: Sequence[Zone], font: Path | None
    ) -> None:
        self._path, self._lines, self._zones, self._font = path, lines, zones, font
        self._file, self._is_open = ExitStack(), False
        self._reformatter, self._tick = VideoReformatter(), -1
        self._counts: Counter[tuple[int, str]] = Counter()
        self._counted: dict[int, Counter[tuple[int, str]]] = {}

    def _open(self, height: int, width: int) -> None:
        destinations.make(self._path.parent)
        with self._writing():
            partial = self._file.enter_context(replacing(self._path))
            # With its index first, a browser can play it while it loads.
            container = av.open(f"file:{partial}", "w", "mp4", {"movflags": "faststart"})
            self._container = self._file.enter_context(container)
        self._container.metadata.update(MP4_METADATA)
        self._stream = self._container.add_stream(
            "libx264", options={"preset": "veryfast", "bf": "0"}, time_base=_TICK
        )
        self._stream.codec_context.colorspace = _BT709
        # Colour is stored for squares of four pixels.
        self._stream.width, self._stream.height = width + width % 2, height + height % 2
        self._is_open = True

    def add(self, event: TrackedFrame | Track) -> None:
        if isinstance(event, Track):
            self._count(event)
            del self._counted[event.track]
            return
        for each in event.objects:
            self._count(each)
        self._inside = Counter(x.zone for y in event.objects for x in y.visits if x.end is None)
        if self._tick < 0:
            self._open(*event.image.shape[:2])
        objects: list[DetectedObject] = list(map(_captioned, event.objects))
        picture = picture_of(event.image)
        self._draw(picture, objects)
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
        )
        self._tick = max(round(event.time / _TICK), self._tick + 1)
        frame.pts, frame.time_base = self._tick, _TICK
        with self._writing():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> bool:
        """Finishes the file, and returns whether there is one."""
        if self._is_open:
            with self._writing():
                self._container.mux(self._stream.encode(None))
                self._file.close()
        return self._is_open

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Removes the half file after a failure. An earlier video of that name stays."""
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            self._is_open = False
            with suppress(av.FFmpegError, OSError):
                self._file.__exit__(type(error), error, None)
            message = f"Can't write to {self._path}: {error.strerror}. The video was not written."
            raise destinations.DestinationError(message) from error

    def _count(self, tracked: TrackedObject | Track) -> None:
        now: Counter[tuple[int, str]] = Counter((x.line, x.direction) for x in tracked.crossings)
        self._counts += now - self._counted.get(tracked.track, Counter())
        self._counted[tracked.track] = now

    def _draw(self, picture: Image.Image, objects: list[DetectedObject]) -> None:
        draw, size = ImageDraw.Draw(picture), max(14, max(picture.size) // 36)
        # First, so that they strike through no label.
        for line in self._lines:
            draw.line(tuple(line), "yellow", max(2, size // 8))
        for zone in self._zones:
            draw.line([*zone.points, zone.points[0]], "cyan", max(2, size // 8))
        counts = [*self._placed_counts(picture.size, size), *self._placed_zones(picture.size, size)]
        draw_on(picture, objects, picture.size, self._font, [place for _, place in counts])
        for text, (x1, y1, x2, y2) in counts:
            draw.rectangle((x1, y1, x2, y2), "black")
            middle = (x1 + x2) / 2, (y1 + y2) / 2
            draw.text(middle, text, "yellow", load_font(self._font, size), "mm")

    def _placed_zones(self, size_wh: tuple[int, int], size: int) -> Iterator[tuple[str, Rectangle]]:
        """Each zone's name with the number of objects in it, at its first point."""
        for zone in self._zones:
            text = f"{' '.join(zone.name.split())} {self._inside[zone.name]}"
            half = (
                np.array([load_font(self._font, size).getlength(text) + size / 2, 1.5 * size]) / 2
            )
            (x1, y1), (x2, y2) = np.add(
                np.clip(zone.points[0], half, size_wh - half), [-half, half]
            )
            yield text, (x1, y1, x2, y2)

    def _placed_counts(
        self, size_wh: tuple[int, int], size: int
    ) -> Iterator[tuple[str, Rectangle]]:
        """Each count and its place: at a line's first point, on the side that it leads to."""
        font = load_font(self._font, size)
        for index, line in enumerate(self._lines):
            right = np.array([line.y1 - line.y2, line.x2 - line.x1]) / line.length
            name = f"line {index} " * (len(self._lines) > 1)
            texts = [f"{name}{way} {self._counts[index, way]}" for way in ("in", "out")]
            half = np.array([max(map(font.getlength, texts)) + size / 2, 1.5 * size]) / 2
            step = right * (half + size / 4)
            reach = half + abs(step)
            start = np.clip((line.x1, line.y1), reach, size_wh - reach)
            for text, centre in zip(texts, (start + step, start - step), strict=True):
                (x1, y1), (x2, y2) = centre - half, centre + half
                yield text, (x1, y1, x2, y2)


def _captioned(found: TrackedObject) -> DetectedObject:
    """The object with its track's number, which also chooses its colour."""
    return replace(found, label=f"#{found.track} {found.label}", class_id=found.track)
