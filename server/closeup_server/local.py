"""What the command line's server verbs do."""

import ipaddress
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from closeup import Client
from closeup_server import config
from closeup_server.build import instructions, store
from closeup_server.embedded import gpus, host
from closeup_server.embedded.ports import LOOPBACK, Ports, claim
from closeup_server.embedded.server import EmbeddedServer
from closeup_server.errors import StartError
from closeup_server.files import folders
from closeup_server.machine.cores import usable_cores
from closeup_server.plan import cascade_plan
from closeup_server.plan.sizing import Device, Sizing, size_for

_ANY_PHOTO = folders.MODEL_REPOSITORY / "closeup_preprocess/warmup/gradient.jpg"

log = logging.getLogger(__name__)


class Hardware(NamedTuple):
    device: Device = "cpu"
    gpus: tuple[int, ...] = ()
    engine_cache: str = Sizing.engine_cache


_CPU = Hardware()


def build(config_file: Path | None, hardware: Hardware, out: Path, is_shared: bool) -> None:
    # A repository gets deployed, so it never holds another detector than the one expected.
    settings, folder = _settings(config_file)
    cascade = cascade_plan.make(settings, folder, hardware.device, allow_fallback=False)
    for lack in _lacks(cascade, hardware.device, is_embedded=False):
        log.warning("%s So this machine can't serve the repository.", lack)
    sizing, device = _sizing(hardware), hardware.device
    (store.build_among_others if is_shared else store.build)(cascade, sizing, out)
    untested = " It is untested on a GPU." if device == "gpu" else ""
    log.info("Wrote a Triton model repository for the %s to %s.%s", device.upper(), out, untested)
    if not folders.suits_triton(out.resolve()):
        log.warning("Triton can load it only under a path of letters, digits and _ . - /")
    requirements = (out / cascade.name if is_shared else out) / "requirements.txt"
    print(instructions.for_triton(out, cascade.name, sizing, requirements))


def local_plan(config_file: Path | None) -> cascade_plan.Plan:
    """Pixels cross between the embedded server's processes on any device, so as for a CPU."""
    return cascade_plan.make(*_settings(config_file), "cpu", allow_fallback=True)


def embedded_server(
    config_file: Path | None,
    hardware: Hardware = _CPU,
    ports: Ports | None = None,
    address: str = LOOPBACK,
) -> EmbeddedServer:
    """Builds if need be. The server starts on entering the result."""
    # These fail before a long download rather than after it.
    host.libpython_folder()
    claim(ports or Ports(), address)
    where = _describe(hardware)
    return _embedded(local_plan(config_file), hardware, where, ports, address)


@contextmanager
def serving(cascade: cascade_plan.Plan, url: str | None) -> Iterator[str]:
    """`url` if there is one, and otherwise that of a server started for this run."""
    if url is not None:
        with Client(url, model=cascade.name) as client:
            if client.predict(_ANY_PHOTO).build != cascade.digest()[:8]:
                log.warning(
                    "The server at %s was built from other weights or settings than --config "
                    "gives, or by another version of Closeup.",
                    url,
                )
        yield url
        return
    with _embedded(cascade, _CPU, _describe(_CPU), None, LOOPBACK) as server:
        yield server.grpc_url


def _embedded(
    cascade: cascade_plan.Plan, hardware: Hardware, where: str, ports: Ports | None, address: str
) -> EmbeddedServer:
    if lacks := _lacks(cascade, hardware.device, is_embedded=True):
        raise StartError("\n".join(lacks))
    repository = store.cached(
        cascade, _sizing(hardware._replace(engine_cache=str(folders.cache())))
    )
    log.info("Starting Triton on %s", where)
    return EmbeddedServer(repository, cascade.name, ports, address, hardware.device)


def _describe(hardware: Hardware) -> str:
    if hardware.device == "gpu":
        names = (f"GPU {index} ({name})" for index, name in gpus.claim(hardware.gpus).items())
        return f"{', '.join(names)}. The embedded server is untested on a GPU."
    if gpus.seem_present():
        return "the CPU. This machine has a GPU, which `serve` and `predict` use with --device gpu."
    return "the CPU"


def serve(
    config_file: Path | None, hardware: Hardware, address: str, ports: tuple[int, int, int]
) -> None:
    if not ipaddress.ip_address(address).is_loopback:
        log.warning(
            "Warning: %s lets other machines reach this server. It has no authentication, and "
            "its Triton (2.51) has published vulnerabilities, among them remote code execution. "
            "To serve a network, use NVIDIA's container: see docs/deployment.md and SECURITY.md.",
            address,
        )
    with embedded_server(config_file, hardware, Ports(*ports), address) as server:
        print(
            f"The model {server.model} is ready. Ctrl-C stops it.",
            f"  gRPC     {server.grpc_url}",
            f"  HTTP     {server.http_url}/v2/models/{server.model}",
            f"  metrics  {server.metrics_url}",
            f"  log      {server.log_path}",
            sep="\n",
            flush=True,
        )
        try:
            server.wait()
        except KeyboardInterrupt:
            log.info("Finishing the accepted requests. Ctrl-C again stops at once.")
            server.drain()


def _lacks(cascade: cascade_plan.Plan, device: Device, is_embedded: bool) -> list[str]:
    """Raises for settings that no such server could run, and lists what this machine lacks."""
    for table, each in cascade.executions.items():
        each.check(table, device, is_embedded)
    return [lack for table, x in cascade.executions.items() if (lack := x.lacking_here(table))]


def _sizing(hardware: Hardware) -> Sizing:
    sizing = size_for(hardware.device, usable_cores())
    return replace(sizing, gpus=hardware.gpus, engine_cache=hardware.engine_cache)


def _settings(config_file: Path | None) -> tuple[config.Config, Path]:
    """With the folder that its paths start from."""
    if config_file:
        settings = config.load(config_file)
        if not settings.classifiers:
            log.info("%s has no [classifiers.NAME], so objects are only detected.", config_file)
        return settings, config_file.parent
    if Path("closeup.toml").exists():
        log.warning("Using the default cascade. To use ./closeup.toml, pass --config closeup.toml.")
    return config.DEFAULT, Path()
