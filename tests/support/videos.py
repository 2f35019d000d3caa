"""Videos for the paint detector, and a camera that streams one: python videos.py PORT FORMAT PEM"""

import itertools
import socket
import ssl
import struct
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import StreamRequestHandler

import av
import numpy as np

BGR = {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}
CAMERA_FPS = 20
# No key frame but at the interval that a test sets.
_ENCODER = {"crf": "10", "preset": "veryfast", "x264-params": "scenecut=0", "deadline": "realtime"}
_MILLISECOND = Fraction(1, 1000)
# "user:s3cret"
_PASSWORD = "Basic dXNlcjpzM2NyZXQ="
_SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
_SDP += "m=audio 0 RTP/AVP 8\r\n"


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


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))


def write(path, frames, times=None, codec="libx264", turned=None, settings=None, **options):
    """At 10 frames a second, or at `times`.

    `turned` has the arguments of a display matrix, and `settings` attributes of the encoder.
    """
    with av.open(f"file:{path}", "w", options=options) as container:
        timing = {"time_base": _MILLISECOND} if times else {"rate": 10}
        stream = container.add_stream(codec, options=dict(_ENCODER), **timing)
        stream.height, stream.width = frames[0].shape[:2]
        for name, value in (settings or {}).items():
            setattr(stream.codec_context, name, value)
        if turned:
            stream.set_display_rotation(**turned)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            if times:
                frame.pts, frame.time_base = round(1000 * times[number]), _MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def played(path):
    """Each frame with its time, by OpenCV."""
    import cv2

    capture = cv2.VideoCapture(str(path))
    assert int(capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(4, "little") == b"h264"
    while (frame := capture.read()[1]) is not None:
        yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, frame


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def camera(port, form="mpegts", key_and_certificate=""):
    """A process that streams a red patch in real time, over HTTP or RTSP. It ends by SIGKILL."""
    command = [sys.executable, "-P", __file__, str(port), form, key_and_certificate]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def _in_real_time():
    start = time.monotonic()
    for number in itertools.count():
        time.sleep(max(start + number / CAMERA_FPS - time.monotonic(), 0))
        yield number, av.VideoFrame.from_ndarray(scene(red=(40, 40, 120, 120)), "bgr24")


class _Camera(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers["Authorization"] == _PASSWORD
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
        stream.width, stream.height = 320, 240
        for _, frame in _in_real_time():
            container.mux(stream.encode(frame))

    def log_message(self, *_):
        pass


class _RtspCamera(StreamRequestHandler):
    """H.264 and A-law over the same TCP connection. It is joined between two key frames.

    At /faulty its clock leaps an hour, and then the picture stops while the sound goes on.
    """

    def handle(self):
        while request := self.rfile.readline().decode():
            method, url, _ = request.split()
            headers = parse_headers(self.rfile)
            is_known = headers["Authorization"] == _PASSWORD
            body = _SDP * (is_known and method == "DESCRIBE")
            reply = [
                f"RTSP/1.0 {'200 OK' if is_known else '401 Unauthorized'}",
                f"CSeq: {headers['CSeq']}",
                "Session: 1" if is_known else 'WWW-Authenticate: Basic realm="camera"',
                *[f"Transport: {headers['Transport']}"] * (method == "SETUP"),
                f"Content-Length: {len(body)}",
            ]
            self.wfile.write("\r\n".join([*reply, "", body]).encode())
            if is_known and method == "PLAY":
                with suppress(OSError):
                    self._stream(is_faulty="faulty" in url)
                return

    def _stream(self, is_faulty):
        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = 320, 240, "yuv420p"
        encoder.framerate, encoder.options = CAMERA_FPS, {"tune": "zerolatency", "g": "5"}
        counts = itertools.count(), itertools.count()

        def send(channel, kind, ticks, payload):
            packet = struct.pack(">BBHII", 0x80, kind, next(counts[channel]), ticks, 1) + payload
            self.wfile.write(struct.pack(">cBH", b"$", 2 * channel, len(packet)) + packet)

        for number, frame in _in_real_time():
            send(1, 8, number * 8000 // CAMERA_FPS, bytes(8000 // CAMERA_FPS))
            (packet,) = encoder.encode(frame)
            if number < 2 or (is_faulty and number >= 30):
                continue
            ticks = 90_000 * number // CAMERA_FPS + 90_000 * 3600 * (is_faulty and number >= 15)
            for unit in bytes(packet).split(b"\0\0\1")[1:]:
                send(0, 96, ticks, unit.rstrip(b"\0"))


if __name__ == "__main__":
    handler = _RtspCamera if sys.argv[2] == "rtsp" else _Camera
    with HTTPServer(("127.0.0.1", int(sys.argv[1])), handler) as server:
        if sys.argv[3]:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(sys.argv[3])
            server.socket = context.wrap_socket(server.socket, server_side=True)
        print("ready", flush=True)
        server.serve_forever()
