"""One inference call over gRPC, through tritonclient."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tritonclient.grpc import InferenceServerClient, InferInput

from closeup._errors import (
    CloseupError,
    LastingError,
)
from closeup._transport.address import Connection
from closeup._transport.calls import Call, tensors_for
from closeup._transport.failures import error_for

_TLS_FAILURE = re.compile(r"handshake failed|certificate|peer name|hostname verif", re.IGNORECASE)


def connect(connection: Connection) -> Any:
    """Opens a channel with tritonclient's own client."""
    address = connection.address
    options = [
        ("grpc.max_send_message_length", -1),
        ("grpc.max_receive_message_length", -1),
        # gRPC would send even a call to this machine through http_proxy.
        ("grpc.enable_http_proxy", int(not address.is_local)),
        # By default a client that outlives a restart may wait two minutes to reconnect.
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Or a new client would inherit an older one's wait.
        ("grpc.use_local_subchannel_pool", 1),
        # A name with several addresses, such as a headless Service, shares the requests.
        ("grpc.lb_policy_name", "pick_first" if address.is_local else "round_robin"),
    ]
    return InferenceServerClient(
        address.host_and_port,
        ssl=address.uses_tls,
        root_certificates=connection.ca_file,
        certificate_chain=connection.cert_file,
        private_key=connection.key_file or connection.cert_file,
        channel_args=options,
    )


class GrpcTransport:
    """Sends calls over gRPC. grpc.aio would fail once a process has used it from two loops."""

    def __init__(self, connection: Connection) -> None:
        self._address = connection.address.host_and_port
        self._headers: Mapping[str, str] = {x.lower(): y for x, y in connection.headers.items()}
        self._triton = connect(connection)

    async def infer(self, model: str, call: Call, seconds: float) -> bytes:
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[tuple[Any, Any]] = loop.create_future()

        def deliver(outcome: tuple[Any, Any]) -> None:
            if not reply.done():
                reply.set_result(outcome)

        def on_done(result: Any, error: Any) -> None:
            # The loop may have closed since it cancelled this call.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(deliver, (result, error))

        sent = self._triton.async_infer(
            model,
            tensors_for(InferInput, call),
            on_done,
            parameters=call.parameters,
            headers=self._headers,
            # The caller's own timer fires first. This one tells proxies.
            client_timeout=seconds + 1,
        )
        try:
            result, error = await reply
        except asyncio.CancelledError:
            sent.cancel()
            raise
        if error is not None:
            raise translate(self._address, error.status(), error.message() or "")
        return bytes(result.as_numpy("RESULT").item())

    async def close(self) -> None:
        self._triton.close()


def translate(address: str, status: str | None, message: str) -> CloseupError:
    """The exception for a gRPC status, in words that say what to do."""
    error = error_for(str(status).removeprefix("StatusCode."), message)
    if isinstance(error, LastingError):
        error.args = (f"{address} did not answer in time.",)
    elif not error.code and "connect" in message and _TLS_FAILURE.search(message):
        error.args = (f"TLS failed with {address}: {message}",)
    elif not error.code and "failed to connect" in message:
        advice = "Is `closeup serve` running, and is this its gRPC port?"
        error.args = (f"No gRPC server answers at {address}. {advice}",)
    return error
