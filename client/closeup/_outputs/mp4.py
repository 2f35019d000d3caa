"""Writes pictures as H.264 in MP4, which every browser plays."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter
from PIL import Image

from closeup._outputs import destinations
from closeup._outputs.guard import MP4_METADATA, replacing
from closeup._outputs.sound import Sound

_TICK = Fraction(1, 1000)
_BT709 = 1


class Mp4Writer:
    """A video with the size of its first picture, and each picture's own time.

    The file gets its name only once it is whole.
    """

    def __init__(self, path: Path, crf: int = 23, sound: Sound | None = None) -> None:
        self._path, self._crf, self._sound = path, crf, sound
        self._file, self._is_open = ExitStack(), False
        self._reformatter, self._tick, self._step = VideoReformatter(), -1, 0

    def add(self, seconds: float, picture: Image.Image) -> None:
        if self._tick < 0:
            self._open(*picture.size)
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
        )
        self._step = max(round(seconds / _TICK) - self._tick, 1)
        self._tick += self._step
        frame.pts, frame.time_base = self._tick, _TICK
        with self._writing():
            self._container.mux(self._stream.encode(frame))
            if self._sound:
                self._container.mux(self._sound.packets_until(seconds))

    def close(self) -> bool:
        """Finishes the file, and returns whether there is one."""
        if self._is_open:
            with self._writing():
                self._container.mux(self._stream.encode(None))
                if self._sound:
                    end = float((self._tick + self._step) * _TICK)
                    self._container.mux(self._sound.packets_until(end, is_the_end=True))
                self._file.close()
        return self._is_open

    def _open(self, width: int, height: int) -> None:
        destinations.make(self._path.parent)
        with self._writing():
            partial = self._file.enter_context(replacing(self._path))
            # With its index first, a browser can play it while it loads.
            container = av.open(f"file:{partial}", "w", "mp4", {"movflags": "faststart"})
            self._container = self._file.enter_context(container)
        self._container.metadata.update(MP4_METADATA)
        options = {"preset": "veryfast", "bf": "0", "crf": str(self._crf)}
        self._stream = self._container.add_stream("libx264", options=options, time_base=_TICK)
        self._stream.codec_context.colorspace = _BT709
        # Colour is stored for squares of four pixels.
        self._stream.width, self._stream.height = width + width % 2, height + height % 2
        if self._sound:
            self._sound.add_to(self._container)
        self._is_open = True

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
