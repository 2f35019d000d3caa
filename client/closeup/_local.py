"""The embedded server, which needs the [server] extra."""

import ipaddress
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from closeup._client import Client
from closeup._types import FilePath

_USUAL_TIMEOUT = 120

log = logging.getLogger(__name__)


class RunningServer(Protocol):
    """An embedded server that is ready."""

    model: str
    grpc_url: str
    http_url: str
    metrics_url: str
    log_path: Path

    @property
    def request_seconds(self) -> float:
        """The time that it allows for one request."""

    @property
    def has_ended(self) -> bool:
        """Whether it has stopped for good. `wait` then returns or raises at once."""

    def wait(self) -> None:
        """Blocks while the server runs, through any restarts. Raises if it has failed."""

    def drain(self) -> None:
        """Takes no more requests, and blocks until the accepted ones are answered."""


@dataclass(frozen=True)
class LocalServer:
    """A cascade to serve on this machine. A job starts it once its own arguments are checked.

    >>> with LocalServer(names=["red car", "white car"], classes=["car"]).connect() as client:
    ...     result = client.predict("road.jpg")
    """

    config: FilePath | None = None
    """A closeup.toml. Without one, the default cascade."""
    _: KW_ONLY
    device: Literal["cpu", "gpu"] = "cpu"
    gpus: Sequence[int] = ()
    """The GPUs to use, by number. By default all."""
    file_mib: float | None = None
    """The largest file that it takes, in place of `limits.file_mib`."""
    detector: FilePath | None = None
    """A name from the catalogue, an ONNX file, or "none" to take each photo as one object."""
    find: Sequence[str] | None = None
    """The names of the things to find. An open-vocabulary detector then replaces the default."""
    tiles: int | None = None
    """Also search squares of this many pixels."""
    examples: FilePath | None = None
    """Adds a classifier from a folder of pictures for each class."""
    names: Sequence[str] | None = None
    """Adds a classifier whose classes are known by their names alone."""
    classes: Sequence[str] | None = None
    """The detector's labels that those two classifiers see."""
    features: str | bool = False
    """Adds a classifier that gives this model's features. True takes the file's, or SigLIP."""
    detects_only: bool = False
    """Leaves out the default cascade's classifier."""
    client_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Keywords for its `Client`, such as `timeout`."""

    def __post_init__(self) -> None:
        if self.device not in ("cpu", "gpu"):
            raise ValueError(f'device must be "cpu" or "gpu", not {self.device!r}')
        if self.gpus and self.device != "gpu":
            raise ValueError("--gpus needs --device gpu")
        if self.config and self.detector is not None:
            raise ValueError("--detector can't go with --config; set detector.model in that file")
        if any(isinstance(each, str) for each in (self.find, self.names, self.classes)):
            raise TypeError("find, names and classes are lists. Write [name] for a single one.")
        if self.find is not None and not self.find:
            raise ValueError("--find needs one or more names")
        if self.names is not None and len(self.names) < 2:
            raise ValueError("--names needs two or more names, with commas between them")

    def start(
        self, host: str = "127.0.0.1", http_port: int = 0, grpc_port: int = 0, metrics_port: int = 0
    ) -> AbstractContextManager[RunningServer]:
        """Builds the cascade, and serves it during a `with` block. The port 0 picks a free one."""
        from closeup_server import extras

        extras.require_server()
        from closeup_server import local
        from closeup_server.config.changes import Changes
        from closeup_server.embedded.ports import Ports

        if not ipaddress.ip_address(host).is_loopback:
            log.warning(
                "Warning: %s lets other machines reach this server. It has no authentication, and "
                "its Triton (2.51) has published vulnerabilities, among them remote code "
                "execution. To serve a network, use NVIDIA's container: see docs/deployment.md "
                "and SECURITY.md.",
                host,
            )
        changes = Changes(
            examples=None if self.examples is None else Path(self.examples),
            names=list(self.names) if self.names else None,
            detector=None if self.detector is None else str(self.detector),
            find=list(self.find) if self.find else None,
            file_mib=self.file_mib,
            tiles=self.tiles,
            classes=list(self.classes) if self.classes else None,
            detects_only=self.detects_only,
            features=self.features,
        )
        config = None if self.config is None else Path(self.config)
        hardware = local.Hardware(self.device, tuple(self.gpus))
        ports = Ports(http_port, grpc_port, metrics_port)
        return local.embedded_server(config, hardware, ports, host, changes)

    @contextmanager
    def connect(self) -> Iterator[Client]:
        """Serves the cascade on free ports during a `with` block, and gives a client for it."""
        with self.start() as running:
            options = {"timeout": timeout_for(running.request_seconds), **self.client_options}
            with Client(running.grpc_url, model=running.model, **options) as client:
                client._local_server, client._running_server = self, running
                yield client


def timeout_for(request_seconds: float) -> float:
    """A client's timeout for a server with this limit. It doesn't give up before the server."""
    return max(request_seconds, _USUAL_TIMEOUT)


def serve(
    config: FilePath | None = None, *, device: Literal["cpu", "gpu"] = "cpu", **client_options: Any
) -> AbstractContextManager[Client]:
    """Starts a server on free ports of this machine, and gives a client for it.

    `config` is a closeup.toml; without it, the default cascade. Further keywords are `Client`'s.

    >>> with closeup.serve() as client:
    ...     result = client.predict("dog.jpg")
    """
    return LocalServer(config, device=device, client_options=client_options).connect()
