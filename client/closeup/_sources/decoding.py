"""One opened file, stream or camera, through PyAV."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import cast

import av

from closeup._errors import InvalidRequestError
from closeup._sources import names, structure
from closeup._sources.damage import DamageLog
from closeup._sources.frames import USUAL_FPS, Frame
from closeup._sources.opening import Input
from closeup._sources.pixels import Converter
from closeup._sources.timeline import Timeline
from closeup._types import Array, FilePath

_SILENT_SECONDS = 10
# Other formats only estimate their length.
_STATING_A_LENGTH = ("mov", "matroska", "avi", "flv", "asf")
# FFmpeg makes up their timestamps, as if 25 frames came in a second.
_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")
# Their timestamps are those of a clock, which may be set.
_WITH_A_CLOCK = ("mpegts", "mpeg", "hls")
_MAY_LACK_SECONDS = 0.5
# A step this many times the usual one has room for a frame that is missing.
_LEAP = 1.5
_MOST_BAD_READS = 100


class Video:
    def __init__(
        self, source: str, ca_file: FilePath | None = None, size_wh: tuple[int, int] | None = None
    ) -> None:
        """Opens it. `size_wh` keeps a stream that is opened again at its earlier size."""
        self._name, self._file, self.size_wh = names.shown(source), names.file_of(source), size_wh
        self._input = Input(source, ca_file, _SILENT_SECONDS)
        self._container = self._input.container
        self._format = self._container.format.name.split(",")[0]
        self.comes_in_segments = self._format == "hls"
        streams = self._container.streams.video
        streams = tuple(x for x in streams if not x.disposition & x.disposition.attached_pic)
        # FFmpeg would play a text file as a terminal does.
        if not streams or self._format == "tty":
            self.close()
            raise InvalidRequestError(f"video_unreadable: {self._name} holds no video")
        self._stream = streams[0]
        self._usual_step = 1 / float(self._stream.guessed_rate or USUAL_FPS)
        self.is_live = names.is_camera(source) or (names.is_url(source) and not self._has_an_end())
        self.duration = None if self.is_live else self._stated_seconds()
        self.start_time = float((self._stream.start_time or 0) * (self._stream.time_base or 0))
        self.sound_track = cast("av.AudioStream | None", self._container.streams.best("audio"))
        self._damage = DamageLog(self._format)
        self._converter: Converter

    def close(self) -> None:
        self._input.close()

    def frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Each frame that can be read, with its time. If any can't, a CloseupError comes last."""
        by_arrival = self.is_live and self._format in _WITHOUT_TIMESTAMPS
        timeline = Timeline(self._usual_step, math.inf if by_arrival else self.longest_step)
        for count, frame in enumerate(self._moving(self._decoded())):
            if not count:
                self._converter = Converter(frame, self._stream.sample_aspect_ratio, self.size_wh)
                self.size_wh = self._converter.size_wh
            stamp = time.monotonic() if by_arrival else frame.time
            if loss := self._loss_before(frame, timeline.step_to(stamp)):
                self._damage.begin(loss, needs_new_key=False)
            seconds = timeline.advance(stamp, frame.key_frame, bool(loss))
            self._damage.see_frame(seconds, frame.key_frame)
            yield seconds, frame
        if self._damage:
            raise InvalidRequestError(f"video_damaged: {self._name} can't be read {self._damage}")
        self._require_whole(timeline.latest + self._usual_step)

    def as_frame(self, seconds: float, decoded: av.VideoFrame) -> Frame:
        """A decoded frame as a player would show it."""
        return Frame(seconds, self._converter.upright_wh, partial(self._pixels, decoded))

    def _pixels(self, decoded: av.VideoFrame, size_wh: tuple[int, int]) -> Array:
        try:
            return self._converter(decoded, size_wh)
        except (av.FFmpegError, OSError):
            message = f"video_unreadable: FFmpeg can't convert the colours of {self._name}"
            raise InvalidRequestError(message) from None

    @property
    def longest_step(self) -> float:
        """The longest believable step between frames: FFmpeg's, where a clock may be set."""
        if self.is_live or self._format in _WITH_A_CLOCK:
            return max(_SILENT_SECONDS, 10 * self._usual_step)
        return math.inf

    def _loss_before(self, frame: av.VideoFrame, step: float) -> str | None:
        """Why frames are missing before this one, if any are."""
        if self.is_live or step < _LEAP * self._usual_step:
            return None
        if self._input.missing_part:
            return self._input.missing_part
        # Where two whole recordings are joined, a transport stream looks damaged too.
        is_a_join = frame.key_frame and step > self.longest_step and not self.comes_in_segments
        return "frames are missing" if self._damage.suspects_a_loss and not is_a_join else None

    def _require_whole(self, seconds_read: float) -> None:
        """Finds the losses at either end that left no trace in the frames."""
        lacking = (self.duration or 0) - seconds_read
        if self._input.missing_part and lacking > self._usual_step / 2:
            what = f"lacks {lacking:.1f} s at its start or its end: {self._input.missing_part}"
        elif self._file and structure.is_broken(self._file, self._format):
            what = f"is cut short or broken, and only {seconds_read:.1f} s can be read"
        else:
            return
        raise InvalidRequestError(f"video_damaged: {self._name} {what}")

    def _moving(self, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Passes the frames on, but refuses a photo before its one frame can start a run."""
        if self.is_live:
            return frames
        if len(first := list(itertools.islice(frames, 2))) < 2:
            is_photo = first and not self._damage
            what = (
                "is a photo; use predict for it" if is_photo else "has no frames that can be read"
            )
            raise InvalidRequestError(f"video_unreadable: {self._name} {what}")
        # An iterator lets go of its list at the end.
        return itertools.chain(iter(first), frames)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        if not self.is_live and self._stream.codec_context:
            # Otherwise the decoder paints over damage in silence.
            self._stream.codec_context.options = {"err_detect": "explode"}
        has_begun, ending = False, None
        try:
            for packet in self._packets():
                try:
                    for frame in self._stream.decode(packet):
                        has_begun = True
                        if frame.is_corrupt and not self.is_live:
                            self._damage.begin("a frame is damaged")
                        yield frame
                except av.FFmpegError:
                    # A stream, and so a recording of one, may begin between two key frames.
                    if not self.is_live and (has_begun or packet.is_keyframe):
                        self._damage.begin("a frame is damaged")
        except (av.FFmpegError, EOFError) as error:
            ending = self._input.missing_part or str(getattr(error, "strerror", error))
        if ending:
            with suppress(av.FFmpegError):
                yield from self._stream.decode(None)
            self._damage.end_early(ending)

    def _packets(self) -> Iterator["av.Packet[av.stream.Stream]"]:
        """The picture's packets. Raises EOFError if they end too soon."""
        stated = self.duration if self._format in _STATING_A_LENGTH else None
        is_steady = self.is_live and not self.comes_in_segments
        reached, last_picture = 0.0, time.monotonic()
        for packet in self._demuxed():
            # The stated length is that of the longest stream, which may be the sound.
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            # FFmpeg's own timeout is put off by sound, and by a last packet that it held back.
            if is_steady and time.monotonic() > last_picture + _SILENT_SECONDS:
                raise EOFError("its picture has stopped")
            self._damage.see_packet(packet, is_picture := packet.stream is self._stream)
            if is_picture:
                # A transport stream sets this flag where two whole recordings are joined, too.
                if packet.is_corrupt and stated:
                    self._damage.begin("a frame is incomplete")
                    continue
                yield packet
                last_picture = time.monotonic()
        if stated and reached < stated - _MAY_LACK_SECONDS:
            raise EOFError(f"it is cut short, and should last {stated:.1f} s")

    def _demuxed(self) -> Iterator["av.Packet[av.stream.Stream]"]:
        """Every stream's packets. A demuxer that meets bad data often finds its way again."""
        bad_reads = 0
        while True:
            try:
                for packet in self._container.demux():
                    bad_reads = 0
                    yield packet
                return
            except av.InvalidDataError:
                bad_reads += 1
                if self.is_live or bad_reads == _MOST_BAD_READS:
                    raise
                self._damage.begin("its data is damaged")

    def _has_an_end(self) -> bool:
        """Whether a URL names a recording."""
        if self.comes_in_segments or self._format == "rtsp":
            return bool(self._container.duration)
        return (self._container.size or 0) > 0 or self._stream.frames > 0

    def _stated_seconds(self) -> float | None:
        if self._format == "avi" and self._stream.time_base:
            # FFmpeg shortens the duration of a cut AVI to match.
            return float(self._stream.frames * self._stream.time_base) or None
        return (self._container.duration or 0) / av.time_base or None
