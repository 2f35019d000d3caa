"""Runs windows through their stages, many to a call."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from closeup_runtime.cascade import frames
from closeup_runtime.cascade.frames import Frame
from closeup_runtime.cascade.windows import Window
from closeup_runtime.gate import Gate
from closeup_runtime.settings import Stage
from closeup_runtime.tensors import Array, Infer, OnDevice

# A call copies the pixels that it sends, and the calls for one large photo overlap.
_PIXELS_IN_FLIGHT = 12_000_000
# On a GPU that is the whole frame each time, but the copy is quick and leaves no region behind.
_WEIGHT_ON_A_GPU = 0.25

# Raises if nobody waits for the answer any more.
Check = Callable[[], None]


class Job(NamedTuple):
    stage: Stage
    frame: Frame
    windows: Sequence[Window]


class _Call(NamedTuple):
    job: Job
    indices: list[int]  # Into the job's windows.
    rows: list[Array]  # The job's, which this call fills at those indices.


class Stages:
    def __init__(self, infer: Infer, calls_in_flight: int, running: Callable[[], int]) -> None:
        """`running` tells how many requests share the cores at the moment."""
        self._infer, self._calls_in_flight, self._running = infer, calls_in_flight, running
        self._pool = ThreadPoolExecutor(calls_in_flight)
        self._pixels = Gate(_PIXELS_IN_FLIGHT)

    def run(self, jobs: Sequence[Job], check: Check, *, may_pass: bool) -> list[list[Array]]:
        """For each job, the network's output for each window.

        With `may_pass`, a single call is made from this thread, ahead of the queued ones.
        """
        rows = [[np.empty(0)] * len(job.windows) for job in jobs]
        by_job = (
            [_Call(job, indices, own) for indices in split(job, self._running())]
            for job, own in zip(jobs, rows, strict=True)
        )
        # In turns, so that the stages work side by side.
        calls = [call for turn in zip_longest(*by_job) for call in turn if call]
        if may_pass and len(calls) == 1:
            check()
            self._send(calls[0])
        else:
            self._send_all(calls, check)
        return rows

    def _send_all(self, calls: list[_Call], check: Check) -> None:
        # A request queues only so many calls at a time, so that a crowd doesn't hold up the rest.
        room = threading.Semaphore(self._calls_in_flight)
        failed = threading.Event()
        sent: list[Future[None]] = []

        def on_done(future: Future[None]) -> None:
            if future.exception():
                failed.set()
            room.release()

        try:
            for call in calls:
                room.acquire()
                check()
                if failed.is_set():
                    break
                sent.append(self._pool.submit(self._send, call))
                sent[-1].add_done_callback(on_done)
        finally:
            # A call that outlived its request could break the batch of one that is tried alone.
            wait(sent)
        for future in sent:
            future.result()

    def _send(self, call: _Call) -> None:
        stage, frame, windows = call.job
        inputs = frames.for_stage(frame, [windows[n] for n in call.indices], stage.fitting)
        weight = _WEIGHT_ON_A_GPU if isinstance(frame.tensor, OnDevice) else 1
        pixels = weight * math.prod(inputs["FRAME"].shape[:3])
        with self._pixels.passed(pixels) if pixels else nullcontext():
            reply = self._infer(stage.ensemble, inputs, ["OUTPUT"], frame.parameters, to_host=True)
        for index, row in zip(call.indices, reply["OUTPUT"], strict=True):
            call.rows[index] = row


def split(job: Job, running: int) -> list[list[int]]:
    """The windows of each call: as few calls as keep this request's share of the cores busy."""
    count = len(job.windows)
    if not count:
        return []
    share = min(math.ceil(job.stage.instances / max(running, 1)), count)
    calls = max(math.ceil(count / job.stage.most_windows), share)
    # From top to bottom, so that a call's windows touch little of the frame.
    order = sorted(range(count), key=lambda index: job.windows[index].matrix[1][2])
    ends = (math.ceil(count * number / calls) for number in range(calls + 1))
    return [order[start:stop] for start, stop in pairwise(ends)]
