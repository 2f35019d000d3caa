"""Any source of `client.track`, as frames with times."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from closeup._errors import CloseupError
from closeup._images import rgb_pixels
from closeup._sources import names
from closeup._sources.decoding import Video
from closeup._sources.frames import USUAL_FPS, Frame, FrameSampler, Outage
from closeup._sources.live import LiveReader
from closeup._types import FilePath, VideoSource


@dataclass(frozen=True)
class OpenSource:
    """A source that has been opened, and whose frames are still to be read."""

    name: str
    frames: Iterable[Frame | Outage]
    is_live: bool = False
    duration: float | None = None


def opened(
    source: VideoSource,
    fps: float | None,
    rgb: bool,
    is_stopped: Callable[[], bool],
    ca_file: FilePath | None = None,
    name: str | None = None,
) -> OpenSource:
    """Opens a source. A `name` stands in its messages in place of its own."""
    if not isinstance(source, str | os.PathLike | int):
        frames = _of_images(source, fps, rgb)
        return OpenSource("frames", itertools.takewhile(lambda _: not is_stopped(), frames))
    text = str(source) if isinstance(source, int) else os.fspath(source)
    name = name or names.shown(text)

    def open_video(size_wh: tuple[int, int] | None = None) -> Video:
        try:
            return Video(text, ca_file, size_wh)
        except CloseupError as error:
            raise type(error)(str(error).replace(names.shown(text), name)) from None

    if (video := open_video()).is_live:
        return OpenSource(name, LiveReader(name, video, open_video, fps, is_stopped), is_live=True)
    return OpenSource(name, _of_a_file(video, fps, is_stopped), duration=video.duration)


def _of_a_file(video: Video, fps: float | None, is_stopped: Callable[[], bool]) -> Iterator[Frame]:
    sampler = FrameSampler(fps)
    with closing(video):
        for time, frame in video.frames():
            if is_stopped():
                return
            if sampler.keeps(time):
                yield video.as_frame(time, frame)


def _of_images(images: Iterable[Any], fps: float | None, rgb: bool) -> Iterator[Frame]:
    sampler, latest = FrameSampler(fps), -math.inf
    for number, item in enumerate(images):
        time, image = item if isinstance(item, tuple) else (number / (fps or USUAL_FPS), item)
        if np.ndim(time):
            raise TypeError(f"frame {number}: a pair is (seconds, image), in that order")
        # cv2.VideoCapture.read() gives a pair too.
        if isinstance(time, bool) or not latest < time < math.inf:
            raise ValueError(f"frame {number}: times must be seconds that rise, and it has {time}")
        latest = time
        if sampler.keeps(time) or image is item:
            # Swapping the channels of RGB makes BGR. It also copies, so a buffer may be reused.
            is_array = isinstance(image, np.ndarray)
            bgr = rgb_pixels(image, not rgb) if is_array else rgb_pixels(rgb_pixels(image))
            yield Frame.of(float(time), bgr)
