"""One inference call over gRPC, through tritonclient."""

from urllib.parse import urlsplit

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferenceServerException, InferInput

from closeup._errors import CloseupError, InvalidRequestError, ServerError, UnavailableError

_DEFAULT_PORT = 8001
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class GrpcTransport:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url if "://" in url else f"grpc://{url}")
        if parts.scheme != "grpc" or not parts.hostname or parts.path.strip("/"):
            raise ValueError(f"{url!r} is not a gRPC address such as grpc://localhost:8001")
        self.address = parts.netloc if parts.port else f"{parts.netloc}:{_DEFAULT_PORT}"
        self.is_local = parts.hostname in _LOOPBACK
        options = [
            ("grpc.max_send_message_length", -1),
            ("grpc.max_receive_message_length", -1),
            # gRPC would send even a call to this machine through http_proxy.
            ("grpc.enable_http_proxy", int(not self.is_local)),
            # By default a client that outlives a restart may wait two minutes to reconnect.
            ("grpc.max_reconnect_backoff_ms", 2000),
        ]
        self.triton = InferenceServerClient(self.address, channel_args=options)

    def infer(self, model: str, image: bytes, parameters: dict[str, str], timeout: float) -> bytes:
        tensor = InferInput("IMAGE", [1, 1], "BYTES")
        tensor.set_data_from_numpy(np.array([[image]], dtype=object))
        try:
            reply = self.triton.infer(
                model, [tensor], parameters=parameters, client_timeout=timeout
            )
        except InferenceServerException as error:
            raise self._translate(error.status(), error.message(), timeout) from None
        return bytes(reply.as_numpy("RESULT").item())

    def close(self) -> None:
        self.triton.close()

    def _translate(self, status: str | None, message: str, timeout: float) -> CloseupError:
        match status:
            case "StatusCode.INVALID_ARGUMENT":
                return InvalidRequestError(message)
            case "StatusCode.DEADLINE_EXCEEDED":
                return UnavailableError(f"{self.address} did not answer within {timeout:g} s.")
            case "StatusCode.UNAVAILABLE" if "failed to connect" in message:
                return UnavailableError(
                    f"No gRPC server answers at {self.address}. Is `closeup serve` running, "
                    "and is this its gRPC port?"
                )
            case "StatusCode.UNAVAILABLE":
                return UnavailableError(message)
        return ServerError(message)
