"""Keeps other sites' pages from using this server through a visitor's browser."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from closeup.web.refusals import RefusalError, response_to
from closeup_runtime.contract.errors import quoted


@dataclass(frozen=True)
class Access:
    """Which hosts and origins a request may have."""

    origins: Sequence[str] = ()
    # It listens on more than loopback.
    is_shared: bool = False

    def check(self, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_ours(host):
            message = f"{quoted(host)} is not a name of this server; add it with --allow-origin"
            raise RefusalError(403, "host_refused", message)
        allowed = (None, f"http://{host}", f"https://{host}", *self.origins)
        if origin not in allowed and "*" not in self.origins:
            message = f"pages of {quoted(origin)} may not call this server; see --allow-origin"
            raise RefusalError(403, "origin_refused", message)

    def _is_ours(self, host: str) -> bool:
        """Whether a Host is ours. A stranger can point a name here, but can't own the address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", *(urlsplit(each).hostname for each in self.origins)):
                return True
            return ipaddress.ip_address(name).is_loopback or self.is_shared
        except ValueError:
            return False


class Guard:
    """ASGI middleware that refuses what `Access` does."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._access.check(Headers(scope=scope))
        except RefusalError as error:
            await response_to(error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
