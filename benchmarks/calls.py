"""Requests through stock tritonclient, which retries nothing, and memory while they run."""

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from tritonclient.grpc import InferenceServerClient, InferInput

from benchmarks.cascades import Running

# async_infer keeps its call in an attribute for a moment, so threads could swap theirs.
_SENDING = threading.Lock()


@dataclass(frozen=True)
class Answer:
    seconds: float
    outcome: str  # "ok", an error's code, or else gRPC's status.
    document: Any = None

    @classmethod
    def of(cls, reply: Any, error: Any, sent: float) -> "Answer":
        seconds = time.perf_counter() - sent
        if error is None:
            return cls(seconds, "ok", json.loads(reply.as_numpy("RESULT").item()))
        code = error.message().partition(": ")[0]
        return cls(seconds, code if code.isidentifier() else str(error.status()))


def connect(running: Running) -> Any:
    options = [
        ("grpc.max_send_message_length", -1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    return InferenceServerClient(running.client.url.removeprefix("grpc://"), channel_args=options)


def tensor(file: bytes) -> Any:
    return InferInput("IMAGE", [1, 1], "BYTES").set_data_from_numpy(np.array([[file]], object))


def send(client: Any, file: bytes, timeout: float = 300, **parameters: object) -> Future[Answer]:
    future: Future[Answer] = Future()
    sent = time.perf_counter()
    with _SENDING:
        client.async_infer(
            "closeup",
            [tensor(file)],
            lambda result, error: future.set_result(Answer.of(result, error, sent)),
            client_timeout=timeout,
            parameters=parameters,
        )
    return future


@contextmanager
def sampling(running: Running, seconds: float) -> Iterator[list[tuple[float, float, float]]]:
    """Fills the list with the time, and `running.gigabytes()`."""
    samples: list[tuple[float, float, float]] = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(seconds):
            # A restart takes processes and regions away.
            with suppress(OSError, psutil.Error):
                samples.append((time.perf_counter(), *running.gigabytes()))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()
