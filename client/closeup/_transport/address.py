"""Where a server is, and how to speak to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from closeup._types import FilePath

_DEFAULT_PORTS = {"grpc": 8001, "grpcs": 443, "http": 80, "https": 443}
_EXAMPLES = "grpc://localhost:8001 or http://localhost:8000"


@dataclass(frozen=True)
class Address:
    scheme: str
    host_and_port: str
    prefix: str
    is_local: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url.strip() if "://" in url else f"grpc://{url.strip()}")
        if "@" in parts.netloc:
            raise ValueError("A URL can't hold a user or a password. Send them in a header.")
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.query:
            raise ValueError(f"{url!r} is not an address such as {_EXAMPLES}")
        prefix = parts.path.rstrip("/")
        if prefix and parts.scheme.startswith("grpc"):
            raise ValueError(f"{url!r} has a path, which only http:// and https:// can have")
        if re.search(r"/v2/models/\w+(/infer|/generate)?$", prefix):
            raise ValueError(f"{url!r} must end before /v2/models")
        port = "" if parts.port else f":{_DEFAULT_PORTS[parts.scheme]}"
        is_local = parts.hostname in ("localhost", "::1") or parts.hostname.startswith("127.")
        return cls(parts.scheme, parts.netloc + port, prefix, is_local)

    @property
    def is_grpc(self) -> bool:
        return self.scheme.startswith("grpc")

    @property
    def uses_tls(self) -> bool:
        return self.scheme.endswith("s")


@dataclass(frozen=True)
class Connection:
    address: Address
    headers: Mapping[str, str]
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    def __post_init__(self) -> None:
        check_headers(self.headers)
        if (self.ca_file or self.cert_file or self.key_file) and not self.address.uses_tls:
            raise ValueError("Certificates are for an address with https:// or grpcs://.")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs its cert_file.")
        for file in filter(None, (self.ca_file, self.cert_file, self.key_file)):
            if b"-----BEGIN" not in Path(file).read_bytes():
                raise ValueError(f"{file} is not a PEM file.")


def check_headers(headers: Mapping[str, str]) -> Mapping[str, str]:
    """Raises ValueError for a header that could not be sent as it is."""
    for name, value in headers.items():
        # The value may be a secret, so it is never quoted.
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise ValueError(f"The header {name!r} may hold only printable ASCII, on one line.")
        if name.lower() == "transfer-encoding" or name.lower().endswith("-bin"):
            raise ValueError(f"The header {name!r} belongs to the protocol.")
    return headers
