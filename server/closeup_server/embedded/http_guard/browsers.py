"""Keeps out web pages. Any page that the user opens can send requests to this machine's ports."""

import ipaddress
import re
import socket
from collections.abc import Mapping

from closeup_server.embedded.http_guard.refusal import RefusalError

# No website can own a name without a dot, a name under .localhost, or an address.
_NO_WEBSITE = re.compile(r"([^.]*|.*\.localhost|[\d.]+|\[.*\])\.?")


def check(headers: Mapping[str, str], local_address: str) -> None:
    """A page can neither remove Origin from a POST nor set Sec-Fetch-Site."""
    site = headers.get("Sec-Fetch-Site")
    is_from_a_page = site is not None or "Origin" in headers
    if is_from_a_page and site not in ("same-origin", "none"):
        raise _refusal("a web page may not call this server")

    # After DNS rebinding, a site's own name leads here, and its GET has neither header. Only
    # browsers are held to this, because a proxy may pass on any name.
    is_a_browser = is_from_a_page or headers.get("User-Agent", "").startswith("Mozilla/")
    if is_a_browser and ipaddress.ip_address(local_address).is_loopback:
        name = re.sub(r":\d*$", "", headers.get("Host", "")).lower()
        if not _NO_WEBSITE.fullmatch(name) and name != socket.gethostname().lower():
            raise _refusal("a browser must call this server by its address, or as localhost")


def _refusal(cause: str) -> RefusalError:
    return RefusalError(403, "cross_site_request", cause)
