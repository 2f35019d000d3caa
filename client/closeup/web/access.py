"""Keeps other sites' pages from using this server through a visitor's browser."""

import ipaddress
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from closeup.web import origins
from closeup.web.refusals import RefusalError, response_to
from closeup_runtime.contract.errors import quoted

# Any site can cause refusals, so only this many different ones are logged.
_MOST_LOGGED = 50

log = logging.getLogger(__name__)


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
            message = f"pages of {quoted(origin)} may not call this server; {_remedy(origin)}"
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


def _remedy(origin: str | None) -> str:
    try:
        (flag,) = origins.parse([(origin or "")[:300]])
    except ValueError:
        return "a page that was opened as a file needs --allow-origin '*'"
    return f"if that site is yours, add --allow-origin {flag}"


class Guard:
    """ASGI middleware that refuses what `Access` does, and logs each kind of refusal once."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._logged: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._access.check(Headers(scope=scope))
        except RefusalError as error:
            # A browser hides this answer from the page, so its author sees only the log.
            if str(error) not in self._logged and len(self._logged) < _MOST_LOGGED:
                self._logged.add(str(error))
                log.warning("Refused a request: %s", error)
            await response_to(error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
