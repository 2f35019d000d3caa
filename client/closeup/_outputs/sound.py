"""A recording's sound, encoded again as AAC for a video that is written."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer

from closeup._sources import names
from closeup._sources.decoding import Video
from closeup._sources.timeline import Timeline
from closeup._types import FilePath

_RATE, _BITS_A_SECOND = 48_000, 96_000
# Timestamps are often rounded. A frame that starts no later than this follows without a gap.
_SLACK_SECONDS = 0.05

log = logging.getLogger(__name__)


class Sound:
    """The main sound track of a source, which it opens a second time."""

    def __init__(self, video: Video, track: av.AudioStream) -> None:
        self._video, self._track, self._end = video, track, 0
        self._layout = "mono" if track.channels == 1 else "stereo"
        self._frames = self._resampled()
        self.close = video.close

    @classmethod
    def of(cls, source: str, ca_file: FilePath | None) -> "Sound | None":
        """None for a source without sound, and for a live one, which would be out of step."""
        # A pipe can be read only once.
        if names.is_camera(source) or ((file := names.file_of(source)) and not file.is_file()):
            return None
        video = Video(source, ca_file)
        if (track := video.sound_track) and not video.is_live:
            if track.codec_context:
                return cls(video, track)
            log.warning("FFmpeg can't decode the sound of %s.", names.shown(source))
        video.close()
        return None

    def add_to(self, container: OutputContainer) -> None:
        self._stream = container.add_stream("aac", _RATE, layout=self._layout)
        self._stream.bit_rate = _BITS_A_SECOND * self._stream.channels

    def packets_until(self, seconds: float, is_the_end: bool = False) -> list["av.Packet[Any]"]:
        packets = []
        while self._end < seconds * _RATE and (frame := next(self._frames, None)):
            packets += self._stream.encode(frame)
        return packets + self._stream.encode(None) if is_the_end else packets

    def _resampled(self) -> Iterator[av.AudioFrame]:
        """On the written video's clock, which starts with the first picture."""
        timeline, lead = Timeline(0, self._video.longest_step), None
        resamplers: dict[object, av.AudioResampler] = {}
        for frame in self._decoded():
            lead = (frame.time or 0) - self._video.start_time if lead is None else lead
            if (seconds := lead + timeline.advance(frame.time, True, False)) < -_SLACK_SECONDS:
                continue
            if seconds > self._end / _RATE + _SLACK_SECONDS:
                self._end = round(seconds * _RATE)
            # A broadcast may change from stereo to surround sound.
            if (kind := (frame.format.name, frame.layout.name, frame.rate)) not in resamplers:
                resamplers[kind] = av.AudioResampler("fltp", self._layout, _RATE)
            for each in resamplers[kind].resample(frame):
                each.pts, each.time_base = self._end, Fraction(1, _RATE)
                self._end += each.samples
                yield each

    def _decoded(self) -> Iterator[av.AudioFrame]:
        """Damage leaves a gap. The reader of the pictures reports a damaged file."""
        with suppress(av.FFmpegError):
            for packet in cast(InputContainer, self._track.container).demux(self._track):
                with suppress(av.FFmpegError):
                    yield from self._track.decode(packet)
