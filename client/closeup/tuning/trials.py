"""Times settings beside FP32, each in a real server. They take turns, since speed drifts."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from closeup import Client
from closeup._jobs.inner_models import InnerModels
from closeup._jobs.servers import make_patient
from closeup._local import timeout_for
from closeup.tuning.metrics import Metric
from closeup_server import local
from closeup_server.errors import BuildError, ConfigError, StartError
from closeup_server.plan.cascade_plan import Plan

# What a setting or a layout raises if it can't run here.
FAILURES = (BuildError, ConfigError, StartError)
# Enough to keep every stage of a cascade busy.
_IN_FLIGHT = 8
_PHOTOS_IN_A_TURN = 24


@contextmanager
def serving(plan: Plan) -> Iterator[InnerModels]:
    with (
        local.passing_server(plan) as server,
        make_patient(
            Client(server.grpc_url, model=plan.name, timeout=timeout_for(server.request_seconds))
        ) as client,
        closing(InnerModels(client)) as inner,
    ):
        yield inner


def compare(
    servers: tuple[InnerModels, InnerModels], stage: str, metric: Metric, photos: list[Path]
) -> tuple[float, float]:
    """Gives a stage's speed on the second server over the first, and the share that it keeps."""
    for server in servers:
        metric.ask(server.client, photos[0])
    before = [server.compute_seconds(stage) for server in servers]
    # One photo at a time, so that no other model takes a core from the one that is timed.
    answers = {photo: [metric.ask(server.client, photo) for server in servers] for photo in photos}
    plain, other = (x.compute_seconds(stage) - y for x, y in zip(servers, before, strict=True))
    labelled = {photo: pair for photo, pair in answers.items() if pair[0] is not None}
    by_server = ({photo: pair[n] for photo, pair in labelled.items()} for n in (0, 1))
    return plain / other, metric.kept(*by_server)


def throughputs(servers: list[InnerModels], photos: list[Path]) -> list[float]:
    """Measures whole cascades, in photos a second."""
    turns = [photos[n : n + _PHOTOS_IN_A_TURN] for n in range(0, len(photos), _PHOTOS_IN_A_TURN)]
    seconds = [0.0] * len(servers)
    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        # The first turn only warms up.
        for number, turn in enumerate([turns[0], *turns]):
            for place, server in enumerate(servers):
                start = time.perf_counter()
                list(pool.map(server.client.predict, turn))
                seconds[place] += bool(number) * (time.perf_counter() - start)
    return [len(photos) / each for each in seconds]


@contextmanager
def quiet_builds() -> Iterator[None]:
    """Silences the builds' remarks, which a dozen builds would each repeat."""
    logger = logging.getLogger("closeup_server")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
