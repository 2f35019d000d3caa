"""Reads the origins that a user allows."""

import re
from collections.abc import Iterable

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::\d+)?)/?")


def parse(texts: Iterable[str]) -> list[str]:
    """Each origin as a browser writes it: in lower case, and without the scheme's own port."""
    return [text if text == "*" else _origin(text) for text in texts]


def _origin(text: str) -> str:
    if not (found := _ORIGIN.fullmatch(text.lower())):
        raise ValueError(f"{text!r} is not an origin such as http://localhost:5173, or *")
    return found[1].removesuffix(":443" if found[1].startswith("https:") else ":80")
