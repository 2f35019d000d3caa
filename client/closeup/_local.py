"""The embedded server, which needs the [server] extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from closeup._address import FilePath
from closeup._client import Client


@contextmanager
def serve(
    config: FilePath | None = None, *, device: Literal["cpu", "gpu"] = "cpu", **client_options: Any
) -> Iterator[Client]:
    """Starts a server on free ports of this machine, and yields a client for it.

    `config` is a closeup.toml; without it, the default cascade. Further keywords are `Client`'s.

    >>> with closeup.serve() as client:
    ...     result = client.predict("dog.jpg")
    """
    if device not in ("cpu", "gpu"):
        raise ValueError(f'device must be "cpu" or "gpu", not {device!r}')
    from closeup_server import extras

    extras.require_server()
    from closeup_server import local

    config_file = None if config is None else Path(config)
    with (
        local.embedded_server(config_file, local.Hardware(device)) as server,
        Client(server.grpc_url, model=server.model, **client_options) as client,
    ):
        yield client
