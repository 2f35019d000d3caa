"""Checks the receivers' addresses. No message quotes one, since any part may be a secret."""

from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit


def check_webhook(url: str) -> str:
    return _parsed(url, "http", "https://example.com/hook").geturl()


def check_broker(url: str) -> str:
    parts = _parsed(url, "mqtt", "mqtt://broker:1883/closeup")
    if "#" in url or parts.query or set("+#\0") & set(unquote(parts.path)):
        raise ValueError("a topic can't hold +, # or ?; in a password, write # as %23")
    return parts.geturl()


def shown(url: str) -> str:
    """The scheme, the host and the port."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _parsed(url: str, scheme: str, example: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in (scheme, f"{scheme}s") and parts.hostname and parts.port != 0:
            return parts
    raise ValueError(
        f"must be a {scheme}:// or {scheme}s:// URL such as {example}; "
        "in a password, write # as %23, / as %2F and ? as %3F"
    )
