"""The application of `closeup web`, on a free port and in a thread."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import uvicorn

from closeup import AsyncClient
from closeup.web import app
from closeup.web.access import Access
from closeup_runtime.settings import Limits


@contextmanager
def in_front_of(url, origins=(), is_shared=False, port=0, owns_server=False, index=None, **limits):
    """Yields its address."""
    client = AsyncClient(url, retries=0)
    application = app.create(
        client, Access(origins, is_shared), Limits(**limits), owns_server, index
    )
    config = uvicorn.Config(
        application, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)

    async def serve():
        async with client:
            await server.serve([listener])

    with socket.create_server(("127.0.0.1", port)) as listener:
        # Or each answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=lambda: asyncio.run(serve()))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
