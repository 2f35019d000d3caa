"""Videos for the paint detector, and a camera that streams one: python videos.py PORT FORMAT"""

import itertools
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np

BGR = {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}
CAMERA_FPS = 20
_MILLISECOND = Fraction(1, 1000)


def scene(**patches):
    """A grey BGR frame of 320x240, with patches such as red=(x1, y1, x2, y2)."""
    frame = np.full((240, 320, 3), 100, np.uint8)
    for colour, (x1, y1, x2, y2) in patches.items():
        frame[y1:y2, x1:x2] = BGR[colour]
    return frame


def passing(count=20):
    """Red goes down across y = 120, and green goes up."""
    tops = (20 + 2 * round(80 * number / (count - 1)) for number in range(count))
    return [scene(red=(40, y, 100, y + 40), green=(200, 200 - y, 260, 240 - y)) for y in tops]


def write(path, frames, times=None, codec="libx264", turned=None, **options):
    """At 10 frames a second, or at `times`. `turned` has the arguments of a display matrix."""
    with av.open(f"file:{path}", "w", options=options) as container:
        timing = {"time_base": _MILLISECOND} if times else {"rate": 10}
        stream = container.add_stream(codec, options={"crf": "10"}, **timing)
        stream.height, stream.width = frames[0].shape[:2]
        if turned:
            stream.set_display_rotation(**turned)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            if times:
                frame.pts, frame.time_base = round(1000 * times[number]), _MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def camera(port, form="mpegts"):
    """A process that streams a red patch over HTTP in real time. It ends by SIGKILL."""
    command = [sys.executable, "-P", __file__, str(port), form]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


class _Camera(BaseHTTPRequestHandler):
    def do_GET(self):
        # "user:s3cret"
        is_known = self.headers["Authorization"] == "Basic dXNlcjpzM2NyZXQ="
        self.send_response(200 if is_known else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.end_headers()
        if is_known:
            with suppress(OSError, av.FFmpegError):
                self._stream(sys.argv[2])

    def _stream(self, form):
        container = av.open(self.wfile, "w", form, {"flush_packets": "1"})
        if form == "mpjpeg":
            stream = container.add_stream("mjpeg", CAMERA_FPS, pix_fmt="yuvj420p")
        else:
            stream = container.add_stream("libx264", CAMERA_FPS, {"tune": "zerolatency"})
        stream.width, stream.height, start = 320, 240, time.monotonic()
        for number in itertools.count():
            time.sleep(max(start + number / CAMERA_FPS - time.monotonic(), 0))
            frame = av.VideoFrame.from_ndarray(scene(red=(40, 40, 120, 120)), "bgr24")
            container.mux(stream.encode(frame))

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", int(sys.argv[1])), _Camera) as server:
        print("ready", flush=True)
        server.serve_forever()
