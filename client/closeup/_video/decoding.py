"""One opened file, stream or camera, through PyAV."""

import itertools
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from closeup._errors import CloseupError, InvalidRequestError, UnavailableError
from closeup._types import Array
from closeup._video import names
from closeup._video.frames import USUAL_FPS

_SILENT_SECONDS = 10
# Over UDP, a busy network smears the pictures. The probe's default delays a stream by 5 s.
_STREAM_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000"}
_IN_SEGMENTS = ("hls", "dash")
# Other formats only estimate their length.
_STATING_A_LENGTH = ("mov", "matroska", "avi", "flv", "asf")
# FFmpeg makes up their timestamps, as if 25 frames came in a second.
_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
_INDEXED_LAST = (".mp4", ".mov", ".m4v")
_MAY_LACK_SECONDS = 0.5
_CLOCK_RESET_SECONDS = 1


class Video:
    def __init__(self, source: str, size_wh: tuple[int, int] | None = None) -> None:
        """Lines and tracks count in pixels, so every frame gets this size, or else the first's."""
        self._name, self.size_wh = names.shown(source), size_wh
        self._container = _opened(source)
        self._format = self._container.format.name.split(",")[0]
        self.comes_in_segments = self._format in _IN_SEGMENTS
        streams = self._container.streams.video
        streams = tuple(x for x in streams if not x.disposition & x.disposition.attached_pic)
        # FFmpeg would play a text file as a terminal does.
        if not streams or self._format == "tty":
            self.close()
            raise InvalidRequestError(f"video_unreadable: {self._name} holds no video")
        self._stream = streams[0]
        self.is_live = names.is_camera(source) or (names.is_url(source) and not self._has_an_end())
        self.duration = None if self.is_live else self._stated_seconds()
        self._reformatter = VideoReformatter()
        self._matrix: Array | None = None

    def close(self) -> None:
        self._container.close()

    def frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """With times that start at 0 and always rise. A fault ends it with a CloseupError."""
        usual_step = 1 / float(self._stream.guessed_rate or USUAL_FPS)
        by_arrival = self.is_live and self._format in _WITHOUT_TIMESTAMPS
        # A camera's clock may be set forward. A real gap this long would have been an outage.
        longest_step = _SILENT_SECONDS if self.is_live and not by_arrival else math.inf
        latest, offset = 0.0, 0.0
        try:
            for count, frame in enumerate(self._moving(self._decoded()), 1):
                stamp = time.monotonic() if by_arrival else frame.time
                if stamp is None:
                    stamp = latest + usual_step - offset
                if count == 1:
                    offset = -stamp
                    self._matrix = _display_matrix(frame)
                    self.size_wh = self.size_wh or (frame.width, frame.height)
                elif not -_CLOCK_RESET_SECONDS <= stamp + offset - latest <= longest_step:
                    offset = latest + usual_step - stamp
                latest = max(stamp + offset, latest + 0.001) if count > 1 else 0.0
                yield latest, frame
        except (av.FFmpegError, EOFError) as error:
            cause = getattr(error, "strerror", error)
            message = f"video_damaged: {self._name} can't be read past {latest:.1f} s: {cause}"
            raise InvalidRequestError(message) from None

    def pixels(self, frame: av.VideoFrame) -> Array:
        """BGR, turned and mirrored as a player would."""
        width, height = self.size_wh or (None, None)
        try:
            converted = self._reformatter.reformat(frame, width, height, "bgr24", threads=1)
        except (av.FFmpegError, OSError):
            message = f"video_unreadable: FFmpeg can't convert the colours of {self._name}"
            raise InvalidRequestError(message) from None
        pixels: Array = converted.to_ndarray()
        if self._matrix is None:
            return pixels
        (a, b), (c, d) = self._matrix
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])

    def _moving(self, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """A photo is refused before its one frame can start a run."""
        if self.is_live:
            return frames
        if len(first := list(itertools.islice(frames, 2))) < 2:
            what = "is a photo; use predict for it" if first else "has no frame that can be read"
            raise InvalidRequestError(f"video_unreadable: {self._name} {what}")
        # An iterator lets go of its list at the end.
        return itertools.chain(iter(first), frames)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        if not self.is_live and self._stream.codec_context:
            # Otherwise the decoder paints over damage in silence.
            self._stream.codec_context.options = {"err_detect": "explode"}
        stated = self.duration if self._format in _STATING_A_LENGTH else None
        is_steady = self.is_live and not self.comes_in_segments
        has_begun, reached, last_picture = False, 0.0, time.monotonic()
        for packet in self._container.demux():
            # The stated length is that of the longest stream, which may be the sound.
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            # FFmpeg's own timeout is put off by sound, and by a last packet that it held back.
            if is_steady and time.monotonic() > last_picture + _SILENT_SECONDS:
                raise EOFError("its picture has stopped")
            if packet.stream is not self._stream:
                continue
            try:
                # A transport stream sets this flag where two whole recordings are joined, too.
                if packet.is_corrupt and stated:
                    raise EOFError("a frame is incomplete")
                for frame in self._stream.decode(packet):
                    has_begun = True
                    yield frame
            except av.InvalidDataError:
                # A stream, and so a recording of one, may begin between two key frames.
                if has_begun and not self.is_live:
                    raise
            last_picture = time.monotonic()
        if stated and reached < stated - _MAY_LACK_SECONDS:
            raise EOFError(f"it is cut short, and should last {stated:.1f} s")

    def _has_an_end(self) -> bool:
        """A URL may name a recording."""
        if self.comes_in_segments or self._format == "rtsp":
            return bool(self._container.duration)
        return (self._container.size or 0) > 0 or self._stream.frames > 0

    def _stated_seconds(self) -> float | None:
        if self._format == "avi" and self._stream.time_base:
            # FFmpeg shortens the duration of a cut AVI to match.
            return float(self._stream.frames * self._stream.time_base) or None
        return (self._container.duration or 0) / av.time_base or None


def _opened(source: str) -> InputContainer:
    try:
        if names.is_camera(source):
            if sys.platform == "darwin":
                return av.open(source, "r", "avfoundation", {"framerate": str(USUAL_FPS)})
            return av.open(f"/dev/video{source}" if source.isdecimal() else source, "r", "v4l2")
        if names.is_url(source):
            options = dict(_STREAM_OPTIONS)
            return av.open(
                source, "r", None, options, timeout=_SILENT_SECONDS, metadata_errors="replace"
            )
        # Without the prefix, a colon in a file's name would end a protocol's.
        return av.open(f"file:{Path(source)}", "r", metadata_errors="replace")
    except av.ExitError:
        cause = f"no answer within {_SILENT_SECONDS} s"
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "this system's FFmpeg can't open it"
        if isinstance(error, av.InvalidDataError) and source.lower().endswith(_INDEXED_LAST):
            cause += ". If it was cut short or is still being written, its index is missing."
    if names.is_camera(source):
        cause += ". Is a camera connected under that number?"
    elif names.has_a_raw_password(source):
        cause += ". In a password, write # as %23, / as %2F and ? as %3F."
    # Raised out here, because PyAV's own error holds the whole URL.
    kind: type[CloseupError] = UnavailableError if names.is_url(source) else InvalidRequestError
    raise kind(f"video_unreadable: {names.shown(source)} can't be opened: {cause}")


def _display_matrix(frame: av.VideoFrame) -> Array | None:
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]
