"""Saves a picture for each event, in a folder of limited size."""

import logging
import re
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from closeup import CloseupError, Track, TrackedFrame
from closeup._drawing.objects import draw_on
from closeup._images import picture_of
from closeup._outputs.guard import Outputs
from closeup._sources.frames import Frame
from closeup._tracking.records import frame_of
from closeup.watch.events import Event
from closeup_server.files.label_folders import folder_name

_LONGEST_SIDE = 1280
_NAME = re.compile(r"[0-9a-f]{32}\.jpg")

log = logging.getLogger(__name__)


def shrunk(frame: Frame) -> Image.Image:
    """A frame as a picture that suits a phone or a page."""
    share = min(_LONGEST_SIDE / max(frame.size_wh), 1)
    width, height = (max(round(side * share), 1) for side in frame.size_wh)
    return picture_of(frame.at_size((width, height)))


class SnapshotFolder:
    """Holds FOLDER/CAMERA/ID.jpg. Past its limit, it deletes the oldest that Closeup wrote."""

    def __init__(self, folder: Path, most_mib: float, outputs: Outputs) -> None:
        self._folder, self._room, self._outputs = folder, most_mib * 2**20, outputs
        earlier = {x: x.lstat() for x in folder.glob("*/*.jpg") if _NAME.fullmatch(x.name)}
        by_age = sorted(earlier, key=lambda each: earlier[each].st_mtime_ns)
        self._files = deque((each, earlier[each].st_size) for each in by_age)
        self._room -= sum(size for _, size in self._files)
        self._lock, self._is_failing = threading.Lock(), False

    def add_to(self, events: Sequence[Event], seen_in: TrackedFrame | Track) -> Sequence[Event]:
        """Gives the events one picture: their frame with their boxes, or an ended track's best."""
        if isinstance(seen_in, Track):
            picture = shrunk(Frame.of(0, seen_in.best.image))
        else:
            picture, tracks = shrunk(frame := frame_of(seen_in)), {each.track for each in events}
            draw_on(picture, [x for x in seen_in.objects if x.track in tracks], frame.size_wh, None)
        path = self._folder / folder_name(events[0].camera) / f"{events[0].id}.jpg"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._make_room_for(self._outputs.save_picture(picture, [path], quality=85))
        except (OSError, CloseupError) as error:
            if not self._is_failing:
                log.error("Events go without snapshots while %s fails: %s", self._folder, error)
            self._is_failing = True
            return events
        self._is_failing = False
        return [replace(each, snapshot=str(path)) for each in events]

    def _make_room_for(self, new: Path) -> None:
        with self._lock:
            self._files.append((new, size := new.stat().st_size))
            self._room -= size
            while self._room < 0 and len(self._files) > 1:
                oldest, size = self._files.popleft()
                self._room += size
                if self._outputs.owns(oldest):
                    oldest.unlink(missing_ok=True)
