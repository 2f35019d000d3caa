"""The SDK of Closeup: send a photo, get its objects and what each one is."""

from closeup._async_client import AsyncClient
from closeup._client import Client
from closeup._description import Cascade, Classifier, Part
from closeup._errors import CloseupError, InvalidRequestError, ServerError, UnavailableError
from closeup._local import LocalServer, RunningServer, serve
from closeup._masks import Mask
from closeup._objects import Classification, DetectedObject
from closeup._progress import Progress
from closeup._results import Result
from closeup._sources.names import shown as mask_secrets
from closeup._text import printable
from closeup._tracking.records import Crossing, Track, TrackedFrame, TrackedObject, View, Visit
from closeup_runtime.contract.parameters import FOR_A_PHOTO as PARAMETERS

__all__ = [
    "PARAMETERS",
    "AsyncClient",
    "Cascade",
    "Classification",
    "Classifier",
    "Client",
    "CloseupError",
    "Crossing",
    "DetectedObject",
    "InvalidRequestError",
    "LocalServer",
    "Mask",
    "Part",
    "Progress",
    "Result",
    "RunningServer",
    "ServerError",
    "Track",
    "TrackedFrame",
    "TrackedObject",
    "UnavailableError",
    "View",
    "Visit",
    "mask_secrets",
    "printable",
    "serve",
]
