"""Good, damaged and huge uploads, disconnects and killed workers, for a fixed time.

docs/operations.md has the method. The exit status is 1 if a check fails.
"""

import argparse
import io
import json
import logging
import queue
import random
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import calls, cascades, workloads
from benchmarks.calls import Answer
from benchmarks.cascades import Running
from benchmarks.overload import broken_huffman_table
from closeup_server import local
from closeup_server.files.photo_files import find_photos, spread

_CLIENTS = 6
_ANSWER_SECONDS = 150
# Further apart than the supervisor's idea of a crash loop.
_SECONDS_BETWEEN_KILLS = 70
# A restart would hide a leak, so memory is judged in the time after the last kill.
_SHARE_WITH_KILLS = 0.4
_FLAT = 1.05
_DOWN = ("StatusCode.UNAVAILABLE", "model_unavailable")


@dataclass(frozen=True)
class Upload:
    kind: str
    file: bytes
    expected: Answer  # Alone, on a quiet server.


@dataclass
class Tally:
    sent: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    # When each request failed for want of a server, and when each kill came and was over.
    lost: list[float] = field(default_factory=list)
    outages: list[tuple[str, float, float]] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, upload: Upload, answer: Answer) -> None:
        with self.lock:
            self.sent[upload.kind] += 1
            self.outcomes[answer.outcome] += 1
            if answer.outcome in _DOWN:
                self.lost.append(time.perf_counter())
            elif answer.outcome == "unanswered":
                self.faults["unanswered"] += 1
            elif answer.outcome != upload.expected.outcome:
                self.faults["with the wrong outcome"] += 1
            elif answer.document and not _same(answer.document, upload.expected.document):
                self.faults["with another result than alone"] += 1


def _same(document: Any, expected: Any) -> bool:
    """But for the last digit, which may differ with the size of a batch."""

    def numbers(of: Any) -> list[float]:
        found = [of["width"], of["height"]]
        for each in of["objects"]:
            scores = [ranked[0]["score"] for ranked in each["classifications"].values() if ranked]
            found += [each["class_id"], *each["box"], *(100 * x for x in (each["score"], *scores))]
        return found

    ours, theirs = numbers(document), numbers(expected)
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=0.11)


def _uploads(client: Any, paths: list[Path]) -> tuple[list[Upload], list[float]]:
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
            reply, error = self._replies.get(timeout=_ANSWER_SECONDS)
        except queue.Empty:
            self.close()
            return Answer(_ANSWER_SECONDS, "unanswered")
        if reply and reply.get_response().id != request_id:
            self._tally.faults["answered twice, or for another"] += 1
        answer = Answer.of(reply, error, sent)
        if answer.outcome in _DOWN:
            self.close()
            time.sleep(0.5)
        return answer

    def close(self) -> None:
        self._client.stop_stream(cancel_requests=True)
        self._replies = None


def _send(
    running: Running, mix: tuple[list[Upload], list[float]], tally: Tally, end: float, number: int
) -> None:
    chance, stream = random.Random(number), Stream(running, tally)
    with calls.connect(running) as client:
        while time.perf_counter() < end:
            (upload,) = chance.choices(*mix)
            if chance.random() < 0.05:
                _disconnect(running, client, upload.file, chance)
                with tally.lock:
                    tally.sent["disconnect"] += 1
            elif number % 2:
                tally.add(upload, stream.ask(upload.file, f"{number}-{chance.random()}"))
            else:
                answer = calls.send(client, upload.file, _ANSWER_SECONDS).result()
                tally.add(upload, answer)
                time.sleep(0.5 * (answer.outcome in _DOWN))
    stream.close()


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


def _kill(running: Running, file: bytes, tally: Tally, end: float) -> None:
    """Kills and stops, by turns, one of the processes that this run has started."""
    chance = random.Random(0)
    time.sleep(min(20, max(end - time.perf_counter(), 0) / 2))
    while (start := time.perf_counter()) < end:
        victim = chance.choice(running.processes[1:])
        name = next((x for x in victim.cmdline() if x.endswith(("_0_0", "_0_1"))), victim.name())
        how = (signal.SIGKILL, signal.SIGSTOP)[len(tally.outages) % 2]
        victim.send_signal(how)
        while victim.is_running():
            time.sleep(0.1)
        with calls.connect(running) as client:
            while calls.send(client, file).result().outcome != "ok":
                if time.perf_counter() > start + _ANSWER_SECONDS:
                    break
                time.sleep(0.2)
        tally.outages.append((f"{how.name} to {name}", start, time.perf_counter()))
        time.sleep(min(_SECONDS_BETWEEN_KILLS, max(end - time.perf_counter(), 0)))


def _report(tally: Tally, memory: list[tuple[float, float, float]], restarts: int) -> bool:
    # Each client learns of the restart at its own next try.
    unexplained = [t for t in tally.lost if not any(a < t < b + 3 for _, a, b in tally.outages)]
    tally.faults["lost outside an outage"] = len(unexplained)
    # The first quarter is left out: buffers grow until each has met its largest photo.
    quarters = np.array_split(np.array(memory)[:, 1:], 4)
    held = [[round(median(each[:, column]), 3) for each in quarters] for column in (0, 1)]
    checks = {
        "every request was answered once, and as it is alone": not tally.faults.total(),
        "each kill led to one restart, and nothing else did": restarts == len(tally.outages),
        "every outage was under 30 s": all(b - a < 30 for _, a, b in tally.outages),
        "memory is flat": held[0][3] <= _FLAT * held[0][1],
        "/dev/shm is flat": held[1][3] <= _FLAT * held[1][1],
    }
    figures = {
        "sent": tally.sent,
        "outcomes": tally.outcomes,
        "faults": +tally.faults,
        "outages, s": [(what, round(b - a, 1)) for what, a, b in tally.outages],
        "median GB in each quarter of the time without kills": held[0],
        "of that in /dev/shm": held[1],
        "peak GB": round(max(each[1] for each in memory), 2),
    }
    print(*(f"{key}: {json.dumps(value)}" for key, value in figures.items()), sep="\n")
    print(*(f"{'ok' if ok else 'FAILED':6}  {check}" for check, ok in checks.items()), sep="\n")
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--config", type=Path, help="a closeup.toml whose name is closeup")
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")

    with tempfile.TemporaryDirectory() as scratch:
        repository = cascades.build(local.local_plan(args.config), Path(scratch))
        with cascades.serving(repository) as running, calls.connect(running) as client:
            mix, tally = _uploads(client, find_photos([args.photos])), Tally()
            start, seconds = time.perf_counter(), 60 * args.minutes
            with ThreadPoolExecutor(_CLIENTS) as pool:
                end = start + seconds
                senders = [pool.submit(_send, running, mix, tally, end, n) for n in range(_CLIENTS)]
                _kill(running, mix[0][0].file, tally, start + _SHARE_WITH_KILLS * seconds)
                with calls.sampling(running, 1) as memory:
                    for each in senders:
                        each.result()
            restarts = running.log.read_text().count("Restarting Triton")
    return 0 if _report(tally, memory, restarts) else 1


if __name__ == "__main__":
    sys.exit(main())
