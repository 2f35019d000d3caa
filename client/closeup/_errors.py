"""The SDK's exceptions."""

import re


class CloseupError(Exception):
    """The base of every error that Closeup raises."""

    @property
    def code(self) -> str | None:
        """The stable code that starts the server's message, such as "image_truncated"."""
        found = re.match(r"([a-z]+(?:_[a-z]+)*): ", str(self))
        return found[1] if found else None


class InvalidRequestError(CloseupError):
    """The photo or a parameter was refused. Sending it again won't help."""


class UnavailableError(CloseupError):
    """The server is unreachable, overloaded or too slow. A later try may work."""


class ServerError(CloseupError):
    """The server failed, or doesn't serve this model."""


class UnusableImageError(InvalidRequestError, ValueError):
    """Refused by the SDK itself, before anything was sent."""

    @classmethod
    def because(cls, cause: str) -> "UnusableImageError":
        return cls(f"image_invalid: {cause}")


class LastingError(UnavailableError):
    """No retry within this call would help: its time is up, or TLS has failed."""


def is_between_versions(message: str) -> bool:
    """Triton calls a model unknown while it loads or unloads it, as a stopping replica does."""
    return "has no available versions" in message or "is not at ready state" in message


def missing_extra(error: ModuleNotFoundError, extra: str, otherwise: str = "") -> CloseupError:
    return CloseupError(
        f"This needs the [{extra}] extra, and {error.name} is not installed. "
        f'Run `pip install ".[{extra}]"` in the Closeup folder{otherwise}.'
    )
