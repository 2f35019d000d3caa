"""Which certificates the server of an https://, rtsps:// or rtmps:// source may present."""

import re
import socket
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import certifi

from closeup._errors import CloseupError
from closeup._types import FilePath

_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443, "tls": 443}
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_HANDSHAKE_SECONDS = 5


class NoCertificateError(CloseupError, ValueError):
    """A file that should hold certificates has none."""


def read_certificates(ca_file: FilePath) -> list[str]:
    """The certificates in a PEM file. Raises ValueError if it has none."""
    found = _CERTIFICATE.findall(Path(ca_file).read_text("latin-1"))
    with suppress(ssl.SSLError):
        if found and ssl.create_default_context(cadata="\n".join(found)):
            return found
    raise NoCertificateError(f"{ca_file} is not a PEM file of certificates.")


def usual_file() -> str:
    """The PEM file of the authorities that this system trusts."""
    return ssl.get_default_verify_paths().cafile or certifi.where()


def refusal(error: ssl.SSLCertVerificationError) -> str:
    """Why a server was refused, and what to do about it."""
    return (
        f"its certificate is not trusted ({error.verify_message.rstrip('.')}). If it is your own, "
        "give it or its issuer's with --ca-file, or ca_file= in Python."
    )


class TrustStore:
    """The system's authorities and those in `ca_file`, for FFmpeg and for Python."""

    def __init__(self, url: str, ca_file: FilePath | None) -> None:
        self._url = url
        own = read_certificates(ca_file) if ca_file else []
        self._pinned_name = self._name_if_pinned(own) if own else None
        # The TLS library in PyAV's wheel looks for the usual ones only where Red Hat keeps them.
        self._path = usual_file()
        self._joined: IO[str] | None = None
        if own:
            usual = _CERTIFICATE.findall(Path(self._path).read_text("latin-1"))
            # FFmpeg takes one file, and reads it again for each connection.
            self._joined = tempfile.NamedTemporaryFile("w", suffix=".pem")  # noqa: SIM115
            print(*own, *usual * (not self._pinned_name), sep="\n", file=self._joined, flush=True)
            self._path = self._joined.name

    def close(self) -> None:
        if self._joined:
            self._joined.close()

    def ffmpeg_options(self) -> dict[str, str]:
        options = {"tls_verify": "1", "ca_file": self._path}
        return options | ({"verifyhost": self._pinned_name} if self._pinned_name else {})

    def context(self) -> ssl.SSLContext:
        return _context(not self._pinned_name, cafile=self._path)

    def objection(self) -> str | None:
        """What is wrong with the server's certificate. FFmpeg only says "Input/output error"."""
        try:
            self._presented(self.context())
        except ssl.SSLCertVerificationError as error:
            return refusal(error)
        except (OSError, ValueError):
            pass
        return None

    def _name_if_pinned(self, own: list[str]) -> str | None:
        """The name in the server's certificate, if the user gave that very certificate.

        A camera's own seldom names the address that the camera has been given.
        """
        with suppress(OSError, ValueError):
            der, fields = self._presented(_context(False, cadata="\n".join(own)))
            if der in [ssl.PEM_cert_to_DER_cert(each) for each in own]:
                names = [x for kind, x in fields.get("subjectAltName", ()) if kind != "email"]
                names += [x for part in fields["subject"] for k, x in part if k == "commonName"]
                return next(iter(names), None)
        return None

    def _presented(self, context: ssl.SSLContext) -> tuple[bytes | None, Any]:
        """The server's certificate, as DER and as fields. Nothing is sent but the handshake."""
        url = urlsplit(self._url)
        if url.scheme not in _PORTS or not url.hostname:
            raise ValueError("no TLS")
        address = url.hostname, url.port or _PORTS[url.scheme]
        with (
            socket.create_connection(address, _HANDSHAKE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=url.hostname) as connection,
        ):
            return connection.getpeercert(binary_form=True), connection.getpeercert()


def _context(checks_name: bool, **trusted: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(**trusted)
    context.check_hostname = checks_name
    # A certificate that the user gave needs no issuer.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
