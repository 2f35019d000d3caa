"""The embedded server, which needs the [server] extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from closeup._address import FilePath
from closeup._client import Client
from closeup._errors import missing_extra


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
    commands, config_file = server_commands(), None if config is None else Path(config)
    with (
        commands.embedded_server(config_file, commands.Hardware(device)) as server,
        Client(server.grpc_url, model=server.model, **client_options) as client,
    ):
        yield client


def server_commands() -> ModuleType:
    from closeup_server.embedded import host

    # First, because on another platform the extra can't be installed at all.
    host.check_platform()
    try:
        from closeup_server import local
    except ModuleNotFoundError as error:
        raise missing_extra(error, "server", ", or use a running server's URL") from error
    return local
