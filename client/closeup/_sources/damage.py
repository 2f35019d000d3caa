"""Finds the stretches of a recording whose frames are lost or spoilt."""

from dataclasses import dataclass

import av

# Packets follow each other closely in these formats. A header between two takes fewer bytes.
_SEQUENTIAL, _MOST_HEADER_BYTES = ("matroska", "flv"), 96
# A decoder holds back at most this many frames.
_DELAY_FRAMES = 17
_MOST_NAMED = 5


@dataclass
class _Gap:
    start: float
    cause: str
    end: float | None = None  # None while it lasts.


class DamageLog:
    """Collects a recording's gaps. A leap in time is none: many cameras record only motion."""

    def __init__(self, format_name: str) -> None:
        self._format = format_name
        self._gaps: list[_Gap] = []
        self._time = 0.0
        self._next_byte: int | None = None
        self._next_dts: int | None = None
        self._suspect_frames = 0
        self._awaits_key_packet = False

    @property
    def suspects_a_loss(self) -> bool:
        """Whether the demuxer has just passed over data."""
        return self._suspect_frames > 0

    def see_packet(self, packet: "av.Packet[av.stream.Stream]", is_picture: bool) -> None:
        skipped = False
        if self._format in _SEQUENTIAL and packet.pos is not None:
            skipped = packet.pos > (self._next_byte or packet.pos) + _MOST_HEADER_BYTES
            extra = sum(each.data_size for each in packet.iter_sidedata())
            self._next_byte = max(self._next_byte or 0, packet.pos) + packet.size + extra
        if is_picture and self._format == "mov" and packet.dts is not None:
            # An MP4 file states how long each frame lasts.
            skipped = packet.dts > (self._next_dts or packet.dts)
            self._next_dts = packet.dts + 2 * (packet.duration or 0)
        if skipped or (is_picture and packet.is_corrupt):
            self._suspect_frames = _DELAY_FRAMES
        if is_picture and packet.is_keyframe:
            self._awaits_key_packet = False

    def see_frame(self, time: float, is_key: bool) -> None:
        self._time = time
        self._suspect_frames = max(self._suspect_frames - 1, 0)
        if is_key and not self._awaits_key_packet and (gap := self._lasting()):
            gap.end = time

    def begin(self, cause: str, needs_new_key: bool = True) -> None:
        """Notes damage after the latest frame. It lasts until a key frame repairs the picture."""
        self._awaits_key_packet |= needs_new_key
        if not self._lasting():
            self._gaps.append(_Gap(self._time, cause))

    def end_early(self, cause: str) -> None:
        """Notes that nothing can be read after the latest frame."""
        if (gap := self._lasting()) and gap.start < self._time:
            gap.end = self._time
        self.begin(cause)

    def __bool__(self) -> bool:
        return bool(self._gaps)

    def __str__(self) -> str:
        texts = list(map(self._described, self._gaps))
        if (others := len(texts) - _MOST_NAMED) > 1:
            texts[_MOST_NAMED - 1 : -1] = [f"in {others} more places"]
        return "; ".join(texts)

    def _lasting(self) -> _Gap | None:
        return self._gaps[-1] if self._gaps and self._gaps[-1].end is None else None

    def _described(self, gap: _Gap) -> str:
        if gap.end is None and gap.start == self._time:
            return f"past {gap.start:.1f} s: {gap.cause}"
        return f"from {gap.start:.1f} to {gap.end or self._time:.1f} s: {gap.cause}"
