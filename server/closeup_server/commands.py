"""What the command line's server verbs do."""

import ipaddress
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from closeup import Client
from closeup_server import config, folders
from closeup_server.builder import plan, store
from closeup_server.cores import usable_cores
from closeup_server.embedded import host
from closeup_server.embedded.ports import LOOPBACK, Ports, claim
from closeup_server.embedded.server import EmbeddedServer
from closeup_server.errors import StartError
from closeup_server.sizing import Device, size_for

_ANY_PHOTO = folders.MODEL_REPOSITORY / "closeup_preprocess/warmup/gradient.jpg"

log = logging.getLogger(__name__)


def build(config_file: Path | None, device: Device, out: Path) -> None:
    # A repository gets deployed, so it never holds another detector than the one expected.
    cascade = _plan(config_file, device, allow_fallback=False)
    for lack in _lacks(cascade):
        log.warning("%s So this machine can't serve the repository.", lack)
    store.build(cascade, size_for(device, usable_cores()), out)
    untested = " It is untested on a GPU." if device == "gpu" else ""
    log.info("Wrote a Triton model repository for the %s to %s.%s", device.upper(), out, untested)
    if not folders.suits_triton(out.resolve()):
        log.warning("Triton can load it only under a path of letters, digits and _ . - /")


def local_plan(config_file: Path | None) -> plan.Plan:
    return _plan(config_file, "cpu", allow_fallback=True)


def embedded_server(
    config_file: Path | None, ports: Ports | None = None, address: str = LOOPBACK
) -> EmbeddedServer:
    """Builds if need be. The server starts on entering the result."""
    # These fail before a long download rather than after it.
    host.libpython_folder()
    claim(ports or Ports(), address)
    return _embedded(local_plan(config_file), ports, address)


@contextmanager
def serving(cascade: plan.Plan, url: str | None) -> Iterator[str]:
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
    with _embedded(cascade, None, LOOPBACK) as server:
        yield server.grpc_url


def _embedded(cascade: plan.Plan, ports: Ports | None, address: str) -> EmbeddedServer:
    if lacks := _lacks(cascade):
        raise StartError("\n".join(lacks))
    repository = store.cached(cascade, size_for("cpu", usable_cores()))
    log.info("Starting Triton on the CPU")
    return EmbeddedServer(repository, cascade.name, ports, address)


def serve(config_file: Path | None, address: str, ports: tuple[int, int, int]) -> None:
    if not ipaddress.ip_address(address).is_loopback:
        log.warning(
            "Warning: %s lets other machines reach this server. It has no authentication, and "
            "its Triton (2.51) has published vulnerabilities, among them remote code execution. "
            "To serve a network, use NVIDIA's container: see docs/deployment.md and SECURITY.md.",
            address,
        )
    with embedded_server(config_file, Ports(*ports), address) as server:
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


def _lacks(cascade: plan.Plan) -> list[str]:
    settings = {f"classifiers.{x}": each.execution for x, each in cascade.classifiers.items()}
    return [lack for table, each in settings.items() if (lack := each.lacking_here(table))]


def _plan(config_file: Path | None, device: Device, *, allow_fallback: bool) -> plan.Plan:
    if config_file:
        settings = config.load(config_file)
        if not settings.classifiers:
            log.info("%s has no [classifiers.NAME], so objects are only detected.", config_file)
        return plan.make(settings, config_file.parent, device, allow_fallback=allow_fallback)
    if Path("closeup.toml").exists():
        log.warning("Using the default cascade. To use ./closeup.toml, pass --config closeup.toml.")
    return plan.make(config.DEFAULT, Path(), device, allow_fallback=allow_fallback)
