"""Fills in a site's ${VARIABLES} from the environment, and keeps their values out of messages."""

import os
import re
from typing import Any
from urllib.parse import quote

_VARIABLE = re.compile(r"\$\{([^}]*)\}?")
# Hiding every "1" would spoil a message, and protect nothing.
_SHORTEST_SECRET = 4


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()

    def expand(self, value: Any, key: str = "") -> Any:
        """Fills the variables into a table's texts. Raises ValueError for one that is unset."""
        if isinstance(value, dict):
            return {x: self.expand(y, f"{key}.{x}".lstrip(".")) for x, y in value.items()}
        if isinstance(value, list):
            return [self.expand(each, key) for each in value]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda found: self._value(found, key), value)
        return value

    def hide(self, text: str) -> str:
        for each in sorted(self._values, key=len, reverse=True):
            text = text.replace(each, "***")
        return text

    def _value(self, found: re.Match[str], key: str) -> str:
        if not (found[0].endswith("}") and re.fullmatch(r"\w+", found[1], re.ASCII)):
            raise ValueError(f"{key}: a variable is written ${{NAME}}, with letters, digits and _")
        if not (value := os.environ.get(found[1], "").strip("\r\n")):
            raise ValueError(f"{key}: the environment variable {found[1]} is not set")
        before, after = found.string[: found.start()], found.string[found.end() :]
        # A password may hold / or #, which would end the URL's host.
        is_a_password = re.fullmatch(r"\w+://[^/@]*", before) and re.match(r"[^/]*@", after)
        escaped = quote(os.fsencode(value), ":" * (":" not in before.partition("://")[2]))
        self._values |= {each for each in (value, escaped) if len(each) >= _SHORTEST_SECRET}
        return escaped if is_a_password else value
