"""The jobs that `closeup bench` runs."""

import logging
import random
import statistics
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from closeup import Client, CloseupError, serve
from closeup._jobs import reads, sending, servers
from closeup._jobs.inner_models import InnerModels
from closeup._jobs.job import path_list
from closeup._outputs.guard import Outputs
from closeup._progress import OnProgress, ignore
from closeup._transport.address import Address
from closeup._types import FilePath
from closeup.throughput import advice, perf_analyzer
from closeup.throughput.loads import Meter
from closeup.throughput.report import ThroughputReport
from closeup_runtime.models import Role
from closeup_server import extras
from closeup_server.machine import cpu

# perf_analyzer holds every file in memory, several times over.
_MOST_PHOTOS = 200
_MOST_BYTES = 256 << 20
_LEVELS = (1, 2, 4, 8, 16)
_INPUT, _FIGURES, _PLOT = "input.json", "bench.json", "bench.png"

log = logging.getLogger(__name__)


def measure_throughput(
    paths: FilePath | Iterable[FilePath],
    *,
    config: FilePath | None = None,
    url: str | None = None,
    model: str | None = None,
    concurrency: Sequence[int] = _LEVELS,
    requests: int = 100,
    out: FilePath | None = None,
    on_progress: OnProgress = ignore,
) -> ThroughputReport:
    """Sends at least `requests` of these photos at each `concurrency`, and finds the bottleneck.

    It measures the cascade `model` at the gRPC port `url`, or else starts a server for `config`.
    The folder `out` gets bench.json and bench.png, for which it needs the [bench] extra.
    """
    if (config and url) or (model and not url):
        raise ValueError("give either config, or url with or without model")
    if out:
        with extras.needed("bench"):
            from closeup.throughput import plot
    levels = _levels(concurrency, requests)
    files = _sample(paths, config, url, out, _FIGURES, _PLOT)
    # Before a server is built and started for nothing.
    program = perf_analyzer.find()
    with ExitStack() as stack:
        connection = Client(url, model=model or "closeup") if url else serve(config)
        client = servers.make_patient(stack.enter_context(connection))
        # This warms the server, and finds the files that it refuses: one would stop perf_analyzer.
        log.info("Trying %d photos", len(files))
        sent = sending.send(client, list(files), files.__getitem__, on_progress)
        results = dict(sending.accepted(sent))
        meter = Meter(stack.enter_context(closing(InnerModels(client))))
        # Only now is it known to be a cascade, and not another model that takes no photos.
        if not results:
            raise CloseupError("The server accepts none of these photos.")
        data = Path(stack.enter_context(tempfile.TemporaryDirectory()), _INPUT)
        perf_analyzer.write_input(map(files.__getitem__, results), data)
        measured, model = [], client._model
        for level in levels:
            log.info("Measuring at a concurrency of %d", level)
            arguments = perf_analyzer.arguments(client.url, model, data, level, requests)
            measured.append(meter.measure(level, [program, *arguments]))

    limit = advice.bottleneck(meter.models, measured[-1].stages, meter.is_fused)
    lines = advice.advise(limit, meter.models, cpu.features(), meter.is_fused)
    if not Address.parse(client.url).is_local:
        lines.append(advice.OTHER_MACHINE)
    build, bottleneck = next(iter(results.values())).build, limit.model if limit else None
    objects = statistics.fmean(len(each.objects) for each in results.values())
    report = ThroughputReport(model, build, len(results), objects, measured, bottleneck, lines)
    if out:
        report.write_json(Path(out, _FIGURES))
        plot.save(report, Path(out, _PLOT))
    return report


def perf_analyzer_commands(
    paths: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    config: FilePath | None = None,
    url: str = "localhost",
    model: str | None = None,
    concurrency: Sequence[int] = _LEVELS,
    requests: int = 100,
) -> list[list[str]]:
    """Writes input.json into the folder `out`, and gives a command line for each `concurrency`.

    No server is asked, so a fused cascade or one without a detector needs its `config`.
    """
    if config and model:
        raise ValueError("config names the cascade, so model can't go with it")
    levels, files = _levels(concurrency, requests), _sample(paths, config, url, out, _INPUT)
    # The inner models that every photo passes.
    name, roles = model or "closeup", [Role.PREPROCESS, Role.DETECTOR]
    if config:
        extras.require_server()
        from closeup_server.config import load

        cascade = load(Path(config))
        roles = [] if cascade.layout == "fused" else roles[: 1 if cascade.detector.is_none else 2]
        name = cascade.name
    perf_analyzer.write_input(files.values(), data := Path(out, _INPUT))
    inner = ["--bls-composing-models", ",".join(f"{name}_{x}" for x in roles)] if roles else []
    each_level = (perf_analyzer.arguments(url, name, data, level, requests) for level in levels)
    return [[perf_analyzer.NAME, *arguments, *inner] for arguments in each_level]


def _levels(concurrency: Sequence[int], requests: int) -> list[int]:
    if min(concurrency, default=0) < 1 or requests < 1:
        raise ValueError("requests and each concurrency must be 1 or more")
    return sorted(set(concurrency))


def _sample(
    paths: FilePath | Iterable[FilePath],
    config: FilePath | None,
    url: str | None,
    out: FilePath | None,
    *written: str,
) -> dict[Path, bytes]:
    """Checks the URL and the files to be written, and reads a sample of the photos."""
    servers.check_url(url, needs_grpc=True)
    photos = reads.photos_apart_from([Path(out, _PLOT)] if out else [], path_list(paths))
    if out:
        Outputs([*photos, *reads.of_cascade(config)]).check(*(Path(out, x) for x in written))
    files: dict[Path, bytes] = {}
    # Shuffled, so that any stretch of the requests is like any other.
    for path in random.Random(0).sample(photos, min(len(photos), _MOST_PHOTOS)):
        try:
            files[path] = path.read_bytes()
        except OSError as error:
            sending.leave_out(path, error)
        if sum(map(len, files.values())) >= _MOST_BYTES:
            break
    if not files:
        raise CloseupError("None of these files can be read.")
    if out:
        Path(out).mkdir(parents=True, exist_ok=True)
    return files
