"""What `closeup web` does."""

import asyncio
import ipaddress
import logging
import os
import socket
from argparse import Namespace

import uvicorn

from closeup import AsyncClient, CloseupError
from closeup_cli import server
from closeup_cli.web import app
from closeup_cli.web.access import Access
from closeup_runtime.settings import Limits
from closeup_runtime.uploads.images import set_up_pillow

_SECONDS_TO_FINISH = 30

log = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    is_shared = not ipaddress.ip_address(args.host).is_loopback
    if is_shared:
        log.warning(
            "Warning: %s lets other machines send photos. There is no authentication and no TLS; "
            "see docs/web.md.",
            args.host,
        )
    limits = Limits(file_mib=args.file_mib)
    set_up_pillow(limits)
    # A refused form is the caller's business, not the log's.
    logging.getLogger("python_multipart").addHandler(logging.NullHandler())
    # The port comes first, so that a taken one fails before a server is built.
    with _listener(args.host, args.port) as listener, server.reached(args) as (url, model):
        try:
            # Without retries, an overloaded server's refusal reaches the caller at once.
            client = AsyncClient(
                url, model=model, retries=0, headers=dict(args.header), ca_file=args.ca_file
            )
        except ValueError as error:
            raise CloseupError(str(error)) from error
        config = uvicorn.Config(
            app.create(client, Access(args.allow_origin, is_shared), limits),
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        asyncio.run(_serve(uvicorn.Server(config), listener, client))


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CloseupError(
            f"Can't listen on {host}:{port}: {cause}. See --port and --host."
        ) from None
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(web: uvicorn.Server, listener: socket.socket, client: AsyncClient) -> None:
    async with client:
        try:
            await client.wait_until_ready(2)
        except CloseupError as error:
            log.warning("Warning: %s Requests fail until it is.", error)
        host, port = listener.getsockname()
        address = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"
        print(
            f"Open {address} in a browser. Ctrl-C stops it.",
            f"  curl -F image=@photo.jpg {address}/predict",
            sep="\n",
            flush=True,
        )
        await web.serve([listener])
