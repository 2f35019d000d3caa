"""The SDK of Closeup: send a photo, get its objects and what each one is."""

from closeup._async_client import AsyncClient
from closeup._client import Client
from closeup._description import Cascade, Classifier, Part
from closeup._errors import CloseupError, InvalidRequestError, ServerError, UnavailableError
from closeup._local import serve
from closeup._objects import Classification, DetectedObject
from closeup._results import Result
from closeup._video.records import Crossing, Track, TrackedFrame, TrackedObject, View

__all__ = [
    "AsyncClient",
    "Cascade",
    "Classification",
    "Classifier",
    "Client",
    "CloseupError",
    "Crossing",
    "DetectedObject",
    "InvalidRequestError",
    "Part",
    "Result",
    "ServerError",
    "Track",
    "TrackedFrame",
    "TrackedObject",
    "UnavailableError",
    "View",
    "serve",
]
