"""The inputs that an INT8 network calibrates on, and the others that it is checked on."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from closeup_runtime.contract.errors import RequestError
from closeup_runtime.tensors import Array
from closeup_server.errors import BuildError
from closeup_server.graphs import fp16, int8
from closeup_server.graphs.graph import Network
from closeup_server.plan.execution import Photos, is_held_out

log = logging.getLogger(__name__)


class Samples(NamedTuple):
    """Each is a batch of one."""

    calibrating: list[Array]
    held_out: list[Array]


def quantisable(table: str, network: Network) -> Network:
    if int8.is_quantised(network):
        raise BuildError(
            f'{table}.model is already quantised. Remove precision = "int8", '
            "or give it the FP32 export."
        )
    return fp16.widen(network)


def collect(
    table: str, photos: Photos, inputs_of: Callable[[Path], Iterable[Array]], enough: int
) -> Samples:
    log.info("Calibrating %s on the photos in %s", table, photos.folder)
    samples = split(_by_photo(photos, inputs_of), enough)
    if not samples.held_out:
        raise BuildError(
            f"{table}.calibration: there is something for it to look at in fewer than two "
            f"of the photos in {photos.folder}. Give it 100 or more, like those to be served."
        )
    return samples


def split(by_photo: Iterable[list[Array]], enough: int) -> Samples:
    """Whole photos are held out, since two boxes in one photo often show the same thing."""
    taken = []
    for inputs in by_photo:
        taken.append(inputs)
        if sum(map(len, taken)) >= enough:
            break
    samples = _by_place(taken)
    return samples if all(samples) else _by_place(list(filter(None, taken)))


@contextmanager
def quantising(table: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnx and ONNX Runtime share no base class.
        raise BuildError(f"{table}.model can't be quantised: {error}") from error


def _by_place(by_photo: list[list[Array]]) -> Samples:
    samples = Samples([], [])
    for place, inputs in enumerate(by_photo):
        (samples.held_out if is_held_out(place) else samples.calibrating).extend(inputs)
    return samples


def _by_photo(
    photos: Photos, inputs_of: Callable[[Path], Iterable[Array]]
) -> Iterator[list[Array]]:
    for path in photos.paths:
        try:
            yield list(inputs_of(path))
        except RequestError as error:
            log.warning("Calibration leaves out %s: %s", path, error)
            yield []
