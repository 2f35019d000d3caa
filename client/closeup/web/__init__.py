"""Serves a page to try a cascade on, and plain HTTP. Running it needs the [web] extra."""

from closeup.web.server import WebServer

__all__ = ["WebServer"]
