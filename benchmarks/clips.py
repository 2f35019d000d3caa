"""1080p videos made from a small one, and cameras that stream them."""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

FPS = 10
_STILL_FRAMES = 900
# As cameras encode: a key frame every two seconds, and no frame that waits for a later one.
_AS_A_CAMERA = {"preset": "veryfast", "bf": "0", "g": str(2 * FPS)}


class Clips(NamedTuple):
    enlarged: Path  # With every frame.
    busy: Path  # At 10 frames a second.
    still: Path  # One of its frames, with a sensor's noise.


def make(video: Path, folder: Path) -> Clips:
    """Writes those that the folder lacks."""
    clips = Clips(*(folder / f"{name}.mp4" for name in Clips._fields))
    with av.open(video) as container:
        rate = container.streams.video[0].average_rate or Fraction(FPS)
    _write(clips.enlarged, _enlarged(video), rate, {"preset": "veryfast"})
    by_tenth = itertools.groupby(_enlarged(video), lambda frame: int(FPS * frame.time))
    _write(clips.busy, (next(frames) for _, frames in by_tenth), Fraction(FPS), _AS_A_CAMERA)
    _write(clips.still, _noisy(next(_enlarged(video))), Fraction(FPS), _AS_A_CAMERA)
    return clips


def _enlarged(video: Path) -> Iterator[av.VideoFrame]:
    with av.open(video) as container:
        yield from (each.reformat(1920, 1080, "yuv420p") for each in container.decode(video=0))


def _noisy(frame: av.VideoFrame) -> Iterator[av.VideoFrame]:
    planes, random = frame.to_ndarray(), np.random.default_rng(0)
    for _ in range(_STILL_FRAMES):
        noisy = planes + random.integers(-3, 4, planes.shape, np.int16)
        yield av.VideoFrame.from_ndarray(noisy.clip(0, 255).astype(np.uint8), "yuv420p")


def _write(
    path: Path, frames: Iterable[av.VideoFrame], rate: Fraction, options: dict[str, str]
) -> None:
    if path.exists():
        return
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, options, width=1920, height=1080)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = number, 1 / rate, PictureType.NONE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


@contextmanager
def streaming(clips: Clips) -> Iterator[str]:
    """Gives a URL, below which /busy and /still play their clip in real time and without end."""

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            with suppress(OSError, av.FFmpegError):
                self._play(clips.busy if self.path == "/busy" else clips.still)

        def _play(self, clip: Path) -> None:
            out = av.open(self.wfile, "w", "mpegts", {"flush_packets": "1"})
            numbers, start = itertools.count(), time.monotonic()
            with av.open(clip) as source:
                stream = out.add_stream_from_template(source.streams.video[0])
                while True:
                    source.seek(0)
                    for packet in (each for each in source.demux(video=0) if each.size):
                        packet.pts = packet.dts = number = next(numbers)
                        packet.stream, packet.time_base, packet.duration = (
                            stream,
                            Fraction(1, FPS),
                            1,
                        )
                        time.sleep(max(start + number / FPS - time.monotonic(), 0))
                        out.mux(packet)

        def log_message(self, *_arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
