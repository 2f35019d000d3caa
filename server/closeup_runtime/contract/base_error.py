"""The one exception that the SDK, the command line and the builder share."""

import re


class CloseupError(Exception):
    """The base of every error that Closeup raises."""

    @property
    def code(self) -> str | None:
        """The stable code that starts the server's message, such as "image_truncated"."""
        found = re.match(r"([a-z]+(?:_[a-z]+)*): ", str(self))
        return found[1] if found else None
