"""Serves an application on a port, with uvicorn."""

import asyncio
import ipaddress
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from closeup import CloseupError
from closeup.web.access import Access

_SECONDS_TO_FINISH = 30


class Listener:
    """A port that is listened on during a `with` block, and who may call it."""

    def __init__(self, host: str, port: int, origins: Sequence[str] = ()) -> None:
        try:
            self._listener = socket.create_server((host, port))
        except OSError as error:
            message = f"Can't listen on {host}:{port}: {os.strerror(error.errno or 0)}."
            raise CloseupError(f"{message} See --port and --host.") from None
        # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = self._listener.getsockname()
        self.url = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
        self.access = Access(origins, is_shared=not ipaddress.ip_address(host).is_loopback)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._listener.close()

    @contextmanager
    def serving(self, application: ASGIApp) -> Iterator[None]:
        """Serves in a thread of its own, during a `with` block."""
        stop = threading.Event()
        thread = threading.Thread(
            target=asyncio.run, args=[self.serve(application, stop)], daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    async def serve(self, application: ASGIApp, stop: threading.Event | None) -> None:
        """Serves until `stop` is set, or in the main thread until a signal comes."""
        config = uvicorn.Config(
            application,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        server = uvicorn.Server(config)

        async def exit_when_stopped() -> None:
            while stop and not stop.is_set():
                await asyncio.sleep(0.1)
            server.should_exit |= bool(stop)

        waiting = asyncio.create_task(exit_when_stopped())
        await server.serve([self._listener])
        waiting.cancel()
