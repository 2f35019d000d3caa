"""From a closeup.toml to a plan, a repository or a running server, on this machine."""

import logging
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from closeup_server import config
from closeup_server.build import instructions, store
from closeup_server.config.changes import Changes
from closeup_server.embedded import gpus, host
from closeup_server.embedded.ports import LOOPBACK, Ports, claim
from closeup_server.embedded.server import EmbeddedServer
from closeup_server.errors import BuildError, ConfigError, StartError
from closeup_server.files import folders
from closeup_server.machine.cores import usable_cores
from closeup_server.plan import cascade_plan
from closeup_server.plan.sizing import Device, Sizing, size_for

_ASKS_FOR_A_KEY = re.compile(r"\bdetector\.(?!model\b|names\b|onnx\b)\w")

log = logging.getLogger(__name__)


class Hardware(NamedTuple):
    device: Device = "cpu"
    gpus: tuple[int, ...] = ()
    engine_cache: str = Sizing.engine_cache


_CPU = Hardware()
_UNCHANGED = Changes()


def build(config_file: Path | None, hardware: Hardware, out: Path, is_shared: bool) -> str:
    """Writes a repository to deploy, and returns the instructions for serving it."""
    # A repository gets deployed, so it never holds another detector than the one expected.
    settings, folder = _settings(config_file)
    cascade = cascade_plan.make(settings, folder, hardware.device, allow_fallback=False)
    for table, each in cascade.executions.items():
        if (cascade.layout, each.accelerator) == ("fused", "tensorrt"):
            raise ConfigError(
                f'{table}.accelerator = "tensorrt" can\'t go with layout = "fused" in a built '
                "repository: ONNX Runtime's Python package needs TensorRT 10, and NVIDIA's "
                "container has 11. Remove one of them."
            )
    for lack in _lacks(cascade, hardware.device, is_embedded=False):
        log.warning("%s So this machine can't serve the repository.", lack)
    sizing = replace(_sizing(hardware), has_tensorrt=hardware.device == "gpu")
    (store.build_among_others if is_shared else store.build)(cascade, sizing, out)
    requirements = (out / cascade.name if is_shared else out) / "requirements.txt"
    return instructions.for_triton(out, cascade.name, sizing, requirements)


def local_plan(
    config_file: Path | None, changes: Changes = _UNCHANGED, device: Device = "cpu"
) -> cascade_plan.Plan:
    """For the embedded server."""
    settings, folder = _settings(config_file, changes)
    try:
        return cascade_plan.make(settings, folder, device, allow_fallback=True, is_embedded=True)
    except (BuildError, ConfigError) as error:
        if not changes.detector or not _ASKS_FOR_A_KEY.search(str(error)):
            raise
        raise ConfigError(
            f"{error}\nSuch keys stand in a closeup.toml. Write one with "
            f"`closeup init {shlex.quote(changes.detector)}`, and pass it as --config."
        ) from error


def embedded_server(
    config_file: Path | None,
    hardware: Hardware = _CPU,
    ports: Ports | None = None,
    address: str = LOOPBACK,
    changes: Changes = _UNCHANGED,
) -> EmbeddedServer:
    """Builds if need be. The server starts on entering the result."""
    # These fail before a long download rather than after it.
    host.libpython_folder()
    claim(ports or Ports(), address)
    where = _describe(hardware)
    cascade = local_plan(config_file, changes, hardware.device)
    return _embedded(cascade, hardware, where, ports, address)


def server_for(cascade: cascade_plan.Plan) -> EmbeddedServer:
    """As `embedded_server`, on the CPU and on free ports."""
    return _embedded(cascade, _CPU, _describe(_CPU), None, LOOPBACK)


@contextmanager
def passing_server(cascade: cascade_plan.Plan) -> Iterator[EmbeddedServer]:
    """Started, on the CPU. Its repository pushes no other out of the cache."""
    _require(cascade, "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        store.build(cascade, _sizing(_CPU), repository := Path(scratch, "repository"))
        with EmbeddedServer(repository, cascade.name) as server:
            yield server


def _require(cascade: cascade_plan.Plan, device: Device) -> None:
    if lacks := _lacks(cascade, device, is_embedded=True):
        raise StartError("\n".join(lacks))


def _embedded(
    cascade: cascade_plan.Plan, hardware: Hardware, where: str, ports: Ports | None, address: str
) -> EmbeddedServer:
    _require(cascade, hardware.device)
    sizing = _sizing(hardware._replace(engine_cache=str(folders.cache())))
    if hardware.device == "gpu":
        sizing = replace(sizing, gpu_gigabytes=gpus.least_gigabytes(hardware.gpus))
    repository = store.cached(cascade, sizing)
    log.info("Starting Triton on %s", where)
    return EmbeddedServer(repository, cascade.name, ports, address, hardware.device)


def _describe(hardware: Hardware) -> str:
    if hardware.device == "gpu":
        names = (f"GPU {index} ({name})" for index, name in gpus.claim(hardware.gpus).items())
        return f"{', '.join(names)}. The embedded server is untested on a GPU."
    if gpus.seem_present():
        return "the CPU. This machine has a GPU, which `serve` and `predict` use with --device gpu."
    return "the CPU"


def _lacks(cascade: cascade_plan.Plan, device: Device, is_embedded: bool) -> list[str]:
    """Raises for settings that no such server could run, and lists what this machine lacks."""
    for table, each in cascade.executions.items():
        each.check(table, device, is_embedded)
    return [lack for table, x in cascade.executions.items() if (lack := x.lacking_here(table))]


def _sizing(hardware: Hardware) -> Sizing:
    sizing = size_for(hardware.device, usable_cores())
    return replace(sizing, gpus=hardware.gpus, engine_cache=hardware.engine_cache)


def _settings(
    config_file: Path | None, changes: Changes = _UNCHANGED
) -> tuple[config.Config, Path]:
    """With the folder that its paths start from."""
    if config_file:
        settings = changes.applied_to(config.load(config_file))
        if not settings.classifiers:
            log.info("%s has no [classifiers.NAME], so objects are only detected.", config_file)
        return settings, config_file.parent
    if changes.classifiers:
        return changes.applied_to(config.Config()), Path()
    if Path("closeup.toml").exists():
        log.warning("Using the default cascade. To use ./closeup.toml, pass --config closeup.toml.")
    return changes.applied_to(config.Config() if changes.detects_only else config.DEFAULT), Path()
