"""The SDK of Closeup: send a photo, get its objects and what each one is."""

from closeup._client import Client
from closeup._errors import CloseupError, InvalidRequestError, ServerError, UnavailableError
from closeup._results import Classification, DetectedObject, Result

__all__ = [
    "Classification",
    "Client",
    "CloseupError",
    "DetectedObject",
    "InvalidRequestError",
    "Result",
    "ServerError",
    "UnavailableError",
]
