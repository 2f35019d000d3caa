"""The uploads, and the clients that send them: on gRPC streams, as gRPC calls and over HTTP."""

import base64
import io
import json
import queue
import random
import socket
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import calls, workloads
from benchmarks.calls import Answer
from benchmarks.cascades import Running
from benchmarks.overload import broken_huffman_table
from benchmarks.soak.tally import ANSWER_SECONDS, DOWN, Tally, Upload
from closeup_server.files.photo_files import spread

Mix = tuple[list[Upload], list[float]]


def mix_of(client: Any, paths: list[Path]) -> Mix:
    """Each with its share of the mix."""
    good = [_saved(path.read_bytes(), "JPEG") for path in spread(paths, 40)]
    enlarging = np.random.default_rng(0)
    others = ("PNG", "WEBP", "GIF", "AVIF")
    kinds = {
        "good": (72, good),
        "other format": (10, [_saved(x, kind) for x in good[:3] for kind in others]),
        "damaged": (16, [x for y in good[:4] for x in (y[:999], broken_huffman_table(y), y[9:])]),
        "48 MP": (1, [workloads.enlarged(x, 48e6, enlarging) for x in good[:2]]),
        "over the limit": (1, [b"P5 30000 30000 255 "]),
    }
    uploads, weights = [], []
    for kind, (share, files) in kinds.items():
        uploads += [Upload(kind, file, calls.send(client, file).result()) for file in files]
        weights += [share / len(files)] * len(files)
    for each in uploads:
        if (each.expected.outcome == "ok") == (each.kind in ("damaged", "over the limit")):
            sys.exit(f"Alone, an upload of the kind {each.kind!r} got {each.expected.outcome}.")
    return uploads, weights


def _saved(photo: bytes, kind: str) -> bytes:
    file = io.BytesIO()
    Image.open(io.BytesIO(photo)).convert("RGB").save(file, kind)
    return file.getvalue()


class Stream:
    """One request at a time on a gRPC stream, where a second answer would show."""

    def __init__(self, running: Running, tally: Tally) -> None:
        self._client, self._tally = calls.connect(running), tally
        self._replies: queue.Queue[tuple[Any, Any]] | None = None

    def ask(self, file: bytes, request_id: str) -> Answer:
        if self._replies is None:
            replies = self._replies = queue.Queue()
            self._client.start_stream(lambda result, error: replies.put((result, error)))
        sent = time.perf_counter()
        # If the stream has just broken, its error is in the queue.
        with suppress(Exception):
            self._client.async_stream_infer("closeup", [calls.tensor(file)], request_id=request_id)
        try:
            reply, error = self._replies.get(timeout=ANSWER_SECONDS)
        except queue.Empty:
            self.close()
            return Answer(ANSWER_SECONDS, "unanswered")
        if reply and reply.get_response().id != request_id:
            self._tally.faults["answered twice, or for another"] += 1
        answer = Answer.of(reply, error, sent)
        if answer.outcome in DOWN:
            self.close()
            time.sleep(0.5)
        return answer

    def close(self) -> None:
        self._client.stop_stream(cancel_requests=True)
        self._replies = None


def send(running: Running, mix: Mix, tally: Tally, done: Event, number: int) -> None:
    chance, stream = random.Random(number), Stream(running, tally)
    with calls.connect(running) as client:
        while not done.is_set():
            (upload,) = chance.choices(*mix)
            if chance.random() < 0.05:
                _disconnect(running, client, upload.file, chance)
                with tally.lock:
                    tally.sent["disconnect"] += 1
            elif number % 3 == 0:
                tally.add(upload, stream.ask(upload.file, f"{number}-{chance.random()}"))
            else:
                if number % 3 == 1:
                    answer = calls.send(client, upload.file, ANSWER_SECONDS).result()
                else:
                    answer = _post(running, upload.file)
                tally.add(upload, answer)
                time.sleep(0.5 * (answer.outcome in DOWN))
    stream.close()


def _post(running: Running, file: bytes) -> Answer:
    """The guard keeps the HTTP port open through a restart, so no connection may fail."""
    body, sent = json.dumps({"IMAGE": base64.b64encode(file).decode()}), time.perf_counter()
    address = running.http_url.removeprefix("http://")
    try:
        with closing(HTTPConnection(address, timeout=ANSWER_SECONDS)) as connection:
            connection.request("POST", "/v2/models/closeup/generate", body)
            reply = json.load(connection.getresponse())
    except (OSError, HTTPException):
        return Answer(time.perf_counter() - sent, "unanswered")
    if "error" in reply:
        return Answer(time.perf_counter() - sent, reply["error"].partition(": ")[0])
    return Answer(time.perf_counter() - sent, "ok", json.loads(reply["RESULT"]))


def _disconnect(running: Running, client: Any, file: bytes, chance: random.Random) -> None:
    """Over gRPC while it waits or runs; over HTTP during the upload or after it."""
    if chance.random() < 0.5:
        calls.send(client, file, timeout=chance.uniform(0.005, 0.3)).result()
        return
    head = (
        "POST /v2/models/closeup/infer HTTP/1.1\r\nHost: localhost\r\n"
        f"Inference-Header-Content-Length: 0\r\nContent-Length: {len(file)}\r\n\r\n"
    )
    address = ("127.0.0.1", int(running.http_url.rpartition(":")[2]))
    with suppress(OSError), socket.create_connection(address, timeout=30) as connection:
        connection.sendall(head.encode() + file[: len(file) // chance.choice([1, 2])])
