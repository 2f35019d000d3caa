"""One inference call over HTTP, through tritonclient. Its blocking client can't be shared."""

import asyncio
import ssl
from collections.abc import AsyncGenerator
from typing import Any

import aiohttp
from tritonclient.http.aio import InferenceServerClient, InferenceServerException, InferInput

from closeup._errors import (
    CloseupError,
    LastingError,
    ServerError,
    UnavailableError,
)
from closeup._transport.address import Connection
from closeup._transport.calls import Call, tensors_for
from closeup._transport.failures import error_for

# Features can outgrow tritonclient's 32 MiB.
_MOST_REPLY_BYTES = 2**31


class HttpTransport:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._address = connection.address.host_and_port
        self._tls = _tls_context(connection) if connection.address.uses_tls else None
        # aiohttp's connections belong to the event loop that made them.
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[Any, None]]] = {}

    async def infer(self, model: str, call: Call, seconds: float) -> bytes:
        triton = await self._triton()
        try:
            reply = await triton.infer(
                model,
                tensors_for(InferInput, call),
                parameters=call.parameters,
                # tritonclient adds to it.
                headers=dict(self._connection.headers),
                # Triton doesn't notice an HTTP caller leaving.
                timeout=round((seconds + 0.1) * 1e6),
            )
            return bytes(reply.as_numpy("RESULT").item())
        except InferenceServerException as error:
            raise self._translate(error) from None
        except aiohttp.ClientSSLError as error:
            raise LastingError(f"TLS failed with {self._address}: {error}") from None
        except (aiohttp.ClientError, OSError):
            raise UnavailableError(
                f"No HTTP server answers at {self._address}. Is `closeup serve` running, "
                "and is this its HTTP port?"
            ) from None
        except (ValueError, AttributeError, LookupError, TypeError):
            raise ServerError(f"What answers at {self._address} is not Triton.") from None

    async def close(self) -> None:
        if found := self._by_loop.get(asyncio.get_running_loop()):
            await found[1].aclose()

    async def _triton(self) -> Any:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            holder = self._held(loop)
            self._by_loop[loop] = await anext(holder), holder
        return self._by_loop[loop][0]

    async def _held(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[Any, None]:
        """Holds a client open. `asyncio.run` closes a generator while its loop still runs."""
        triton = InferenceServerClient(
            self._address + self._connection.address.prefix,
            conn_timeout=None,
            ssl=self._tls is not None,
            ssl_context=self._tls or True,
            max_response_size=_MOST_REPLY_BYTES,
        )
        try:
            yield triton
        finally:
            del self._by_loop[loop]
            await triton.close()

    def _translate(self, error: Any) -> CloseupError:
        status, message = error.status(), str(error.message())
        if error.debug_details() is not None or "empty response" in message:
            # A proxy's own page.
            message = f"{self._address} answered with the HTTP status {status}."
        return error_for(status, message)


def _tls_context(connection: Connection) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=connection.ca_file)
    if connection.cert_file:
        context.load_cert_chain(connection.cert_file, connection.key_file)
    return context
