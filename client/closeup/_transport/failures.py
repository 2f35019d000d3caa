"""Turns a failed call's status and code into an exception, whose class decides on a retry."""

from closeup._errors import (
    CloseupError,
    InvalidRequestError,
    LastingError,
    ModelDownError,
    ServerError,
    UnavailableError,
)
from closeup_runtime.contract.errors import QUEUE_IS_FULL

# gRPC's statuses, and HTTP's. Any other, such as a proxy's 401, is a ServerError.
_STATUSES: dict[type[CloseupError], tuple[str, ...]] = {
    InvalidRequestError: ("INVALID_ARGUMENT", "400", "413"),
    # A Triton that stops cancels the calls that it holds. Proxies give all numbers but 503.
    UnavailableError: ("UNAVAILABLE", "CANCELLED", "429", "502", "503", "504"),
    LastingError: ("DEADLINE_EXCEEDED",),
    ModelDownError: ("NOT_FOUND", "INTERNAL", "404", "500"),
}


def error_for(status: str, message: str) -> CloseupError:
    kind = next((kind for kind, statuses in _STATUSES.items() if status in statuses), ServerError)
    if kind is UnavailableError and QUEUE_IS_FULL in message:
        # Triton's own refusal has no code. Its status has decided on the retry already.
        message = "overloaded: too many requests are waiting; try later"
    code = CloseupError(message).code
    if code == "model_unavailable":
        return UnavailableError(message)
    # Only a model that runs gives a code.
    return ServerError(message) if code and kind is ModelDownError else kind(message)
