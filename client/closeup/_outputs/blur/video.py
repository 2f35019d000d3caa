"""The blurred copy of a video."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from closeup import Track, TrackedFrame
from closeup._images import picture_of
from closeup._outputs.blur import fill
from closeup._outputs.blur.memory import BoxMemory
from closeup._outputs.blur.search import BlurSearch
from closeup._outputs.mp4 import Mp4Writer
from closeup._outputs.sound import Sound
from closeup._tracking.records import Box

_IN_FLIGHT = 4
# x264's measure of quality. This copy stands in for the original, so it loses little.
_CRF = 18


class BlurredVideo:
    """Writes one source's frames with their objects hidden.

    It searches every frame itself. The tracker saves work in ways that could leave a face in view:
    it passes over frames, waits for three detections, and looks for parts only in a few views.
    """

    def __init__(self, path: Path, search: BlurSearch, sound: Sound | None) -> None:
        self._search, self._memory, self._resources = search, BoxMemory(), ExitStack()
        if sound:
            self._resources.enter_context(closing(sound))
        self._file = Mp4Writer(path, _CRF, sound)
        self._pool = self._resources.enter_context(ThreadPoolExecutor(_IN_FLIGHT))
        self._waiting: deque[tuple[TrackedFrame, Future[list[Box]]]] = deque()

    def add(self, event: TrackedFrame | Track) -> None:
        if isinstance(event, TrackedFrame):
            boxes = self._pool.submit(self._search.boxes, picture_of(event.image))
            self._waiting.append((event, boxes))
            self._write(until=_IN_FLIGHT - 1)

    def close(self) -> bool:
        """Finishes the file, and returns whether there is one."""
        with self._resources:
            try:
                self._write(until=0)
            finally:
                is_written = self._file.close()
        return is_written

    def _write(self, until: int) -> None:
        """Writes the oldest frames. After one that can't be searched, the video ends."""
        try:
            while len(self._waiting) > until:
                frame, future = self._waiting.popleft()
                boxes, picture = future.result(), picture_of(frame.image)
                fill.hide(picture, [*self._memory.missed(frame.time, boxes, frame.image), *boxes])
                self._file.add(frame.time, picture)
        except BaseException:
            self._waiting.clear()
            raise
