"""The job that `closeup web` runs."""

import asyncio
import dataclasses
import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from attrs import define, field

from closeup import AsyncClient, CloseupError, LocalServer
from closeup._jobs.job import optional_path
from closeup._jobs.servers import Server, client_settings
from closeup._progress import ignore
from closeup.search import Index
from closeup.web import origins
from closeup_server import extras

# The most that `limits.file_mib` can be.
_MOST_MIB = 1024

log = logging.getLogger(__name__)


@define(kw_only=True)
class WebServer:
    """A page to drop photos on, and plain HTTP routes, in front of a cascade.

    >>> WebServer(port=8080).run(client, on_ready=print)
    """

    host: str = "127.0.0.1"
    """An IPv4 address. Whoever can reach it can use it."""
    port: int = 8080
    """0 picks a free one."""
    allow_origins: list[str] = field(default=(), converter=origins.parse)
    """The sites that may call it, and the names that it is reached by."""
    file_mib: float = 64
    """The largest upload."""
    index: Path | None = field(default=None, converter=optional_path)
    """An index to search. A `LocalServer` that names no cascade then serves the index's."""

    def run(
        self,
        server: Server,
        *,
        on_ready: Callable[[str], object] = ignore,
        stop: threading.Event | None = None,
    ) -> None:
        """Serves until `stop` is set or Ctrl-C comes. `on_ready` is given the page's URL."""
        with extras.needed("web"):
            from closeup.web import app, hosting
            from closeup_runtime.settings import Limits

        # A higher limit means nothing unless Triton has it too.
        if isinstance(server, LocalServer) and self.file_mib > Limits.file_mib:
            server = dataclasses.replace(server, file_mib=min(self.file_mib, _MOST_MIB))

        async def serve(client: AsyncClient) -> None:
            limits, owns_server = Limits(file_mib=self.file_mib), isinstance(chosen, LocalServer)
            application = app.create(client, listener.access, limits, owns_server, index)
            async with client:
                try:
                    await client.wait_until_ready(2)
                except CloseupError as error:
                    log.warning("Warning: %s Requests fail until it is.", error)
                on_ready(listener.url)
                await listener.serve(application, stop)

        # The port comes first, so that a taken one fails before a server is built.
        with (
            hosting.Listener(self.host, self.port, self.allow_origins) as listener,
            Index(self.index, server) if self.index else nullcontext() as index,
            client_settings(chosen := server if index is None else index.server) as settings,
        ):
            if listener.access.is_shared:
                log.warning(
                    "Warning: %s lets other machines send photos%s. There is no authentication "
                    "and no TLS; see docs/web.md.",
                    self.host,
                    ", and see the index's crops and paths" * bool(self.index),
                )
            # Without retries, an overloaded server's refusal reaches the caller at once.
            hasty: dict[str, Any] = settings | {"retries": 0}
            asyncio.run(serve(AsyncClient(**hasty)))
