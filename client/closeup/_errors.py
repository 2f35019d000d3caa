"""The SDK's exceptions."""

from closeup_runtime.contract.base_error import CloseupError as CloseupError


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


class ModelDownError(UnavailableError):
    """Triton itself answered for a model that is unknown, loading, unloading or dead."""
