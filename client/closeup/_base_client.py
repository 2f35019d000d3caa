"""The settings that both clients take."""

from collections.abc import Mapping
from typing import Any

from closeup._transport.address import Address, Connection
from closeup._types import FilePath


class BaseClient:
    def __init__(
        self,
        url: str = "grpc://localhost:8001",
        *,
        model: str = "closeup",
        timeout: float = 120,
        retries: int = 4,
        headers: Mapping[str, str] | None = None,
        ca_file: FilePath | None = None,
        cert_file: FilePath | None = None,
        key_file: FilePath | None = None,
    ) -> None:
        """Connects on the first call.

        url: grpc://, grpcs://, http:// or https://. The last two may end in a path prefix.
        model: the cascade's name.
        timeout: the seconds that one request may take, with its retries.
        retries: how often a request is sent again after UNAVAILABLE. 0 turns that off.
        headers: sent with every request.
        ca_file: PEM certificates to trust in place of the usual ones.
        cert_file, key_file: this client's own certificate, for mutual TLS.
        """
        # NumPy and the protocols load only now, which keeps `closeup --help` quick.
        from closeup._transport.core import Core

        address = Address.parse(url)
        connection = Connection(address, dict(headers or {}), ca_file, cert_file, key_file)
        self._core = Core(connection, model, timeout, retries)
        self._url, self._model = url, model
        # A job makes a client of its own from these, and guards the files of a local server.
        self._settings: dict[str, Any] = {"url": url, "model": model, "headers": headers}
        self._settings |= {"timeout": timeout, "retries": retries, "ca_file": ca_file}
        self._settings |= {"cert_file": cert_file, "key_file": key_file}
        self._local_server: object = None
        self._running_server: Any = None
        self._start()

    @property
    def url(self) -> str:
        return self._url

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._url!r}, model={self._model!r})"

    def _start(self) -> None:
        """Sets up what a client needs besides the core."""
