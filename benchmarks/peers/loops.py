"""The plain loop with no server: in this process, or in one process for each core."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from benchmarks.peers.plain import Files, Found, Loop
from benchmarks.turns import Predict

_loop: Loop


@contextmanager
def in_processes(files: Files, processes: int, threads: int) -> Iterator[Predict]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, spawn, _load, (files, threads)) as pool:
        yield lambda file: pool.submit(_predict, file).result()


def _load(files: Files, threads: int) -> None:
    global _loop
    _loop = Loop(files, threads)


def _predict(file: bytes) -> list[Found]:
    return _loop(file)
