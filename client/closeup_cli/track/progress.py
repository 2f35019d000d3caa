"""A bar for each source, on a terminal."""

from tqdm import tqdm

from closeup import Track, TrackedFrame
from closeup._text import printable

_OF_A_FILE = "{l_bar}{bar}| {n:.0f}/{total:.0f} s [{elapsed}<{remaining}{postfix}]"
_OF_A_STREAM = "{desc}: {n:.0f} s{postfix}"


class Progress:
    def __init__(self, name: str, first: TrackedFrame) -> None:
        form = _OF_A_FILE if first.duration else _OF_A_STREAM
        self._bar = tqdm(
            desc=printable(name), total=first.duration, bar_format=form, leave=False, disable=None
        )
        self._duration, self._frames, self._tracks = first.duration, 0, 0

    def add(self, event: TrackedFrame | Track) -> None:
        if isinstance(event, Track):
            self._tracks += 1
        elif not self._bar.disable:
            self._frames += 1
            rate = self._frames / max(self._bar.format_dict["elapsed"], 1)
            notes = f"{rate:.0f} frames/s, {len(event.objects)} in view, {self._tracks} ended"
            notes += f", {event.dropped} dropped" * bool(event.dropped)
            self._bar.set_postfix_str(notes, refresh=False)
            self._bar.update(min(event.time, self._duration or event.time) - self._bar.n)

    def close(self) -> None:
        self._bar.close()
