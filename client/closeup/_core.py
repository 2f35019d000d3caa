"""What both clients do: deadlines, retries, and reading the answers. It runs on one event loop."""

import asyncio
import json
import math
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from closeup._address import Connection
from closeup._calls import (
    Call,
    for_crops,
    for_description,
    for_photo,
    many_parameters,
    photo_parameters,
)
from closeup._description import Cascade
from closeup._errors import (
    CloseupError,
    InvalidRequestError,
    LastingError,
    ServerError,
    UnavailableError,
)
from closeup._images import file_of
from closeup._objects import Classification, classification
from closeup._results import Result, remember
from closeup._types import Array, ImageSource

Answer = TypeVar("Answer")

_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4
_POLL_SECONDS = 0.2


class Transport(Protocol):
    async def infer(self, model: str, call: Call, seconds: float) -> bytes: ...
    async def close(self) -> None: ...


@dataclass(frozen=True)
class Upload:
    """Made before a method returns or yields, since the caller may then reuse its array."""

    file: bytes
    source: ImageSource


class Core:
    def __init__(self, connection: Connection, model: str, timeout: float, retries: int) -> None:
        if not timeout > 0 or retries < 0:
            raise ValueError("timeout must be above 0, and retries 0 or more")
        # gRPC's clock overflows on infinity.
        self._model, self._timeout, self._retries = model, min(timeout, 1e7), retries
        self._address = connection.address.host_and_port
        self._transport = _transport(connection)
        self._running: set[asyncio.Task[bytes]] = set()
        self._is_closed = False

    photo_parameters = staticmethod(photo_parameters)
    many_parameters = staticmethod(many_parameters)
    crop_calls = staticmethod(for_crops)

    @staticmethod
    def upload(image: ImageSource, rgb: bool, jpeg_quality: int | None) -> Upload:
        return Upload(file_of(image, rgb, jpeg_quality), image)

    def upload_or_error(
        self, image: ImageSource, rgb: bool, jpeg_quality: int | None
    ) -> Upload | CloseupError:
        if self._is_closed:
            raise closed()
        try:
            return self.upload(image, rgb, jpeg_quality)
        except InvalidRequestError as error:
            return InvalidRequestError(str(error))
        except OSError as error:
            return InvalidRequestError(f"file_unreadable: {error.strerror or error}")
        except (TypeError, ValueError) as error:
            return InvalidRequestError(f"image_invalid: {error}")

    async def predict(self, upload: Upload, parameters: dict[str, str]) -> Result:
        result = await self._ask(for_photo(upload.file, parameters), Result.from_dict)
        remember(result, upload.source, upload.file)
        return result

    async def result_or_error(
        self, upload: Upload | CloseupError, parameters: dict[str, str]
    ) -> Result | CloseupError:
        if isinstance(upload, CloseupError):
            return upload
        try:
            call = for_photo(upload.file, parameters)
            result = await self._ask(call, Result.from_dict)
        except CloseupError as error:
            # A new one, since the traceback would keep the upload in memory.
            return type(error)(str(error))
        remember(result, upload.source, None)
        return result

    async def classify(self, calls: Iterable[Call]) -> list[list[Classification]]:
        other = "gives raw features; use features()"
        ranked = await self._for_each_crop(calls, "classifications", other)
        return [list(map(classification, each)) for each in ranked]

    async def features(self, calls: Iterable[Call]) -> Array:
        rows = await self._for_each_crop(calls, "features", "gives classes; use classify()")
        return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)

    async def describe(self) -> Cascade:
        return await self._ask(for_description(), Cascade._from_dict)

    async def wait_until_ready(self, timeout: float) -> None:
        """Asks the cascade itself: Triton's own routes stay ready while it drains."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while True:
            seconds = min(max(deadline - loop.time(), _POLL_SECONDS), self._timeout)
            try:
                await self._send(for_description(), seconds, retries=0)
                return
            except (InvalidRequestError, UnavailableError, ServerError) as error:
                if error.code == "parameter_unknown":
                    # A repository from before that parameter has answered.
                    return
                if loop.time() + _POLL_SECONDS > deadline:
                    message = f"{self._model} was not ready within {timeout:g} s. {error}"
                    raise UnavailableError(message) from None
            await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        """Calls in flight end with an error."""
        if self._is_closed:
            return
        self._is_closed = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._transport.close()

    async def _for_each_crop(self, calls: Iterable[Call], key: str, otherwise: str) -> list[Any]:
        def read(document: Mapping[str, Any]) -> list[Any]:
            if not all(crop.get(key) for crop in document["crops"]):
                raise InvalidRequestError(f"parameter_invalid: this classifier {otherwise}")
            return [answer for crop in document["crops"] for answer in crop[key].values()]

        return [each for call in calls for each in await self._ask(call, read)]

    async def _ask(self, call: Call, read: Callable[[Any], Answer]) -> Answer:
        reply = await self._send(call, self._timeout, self._retries)
        try:
            return read(json.loads(reply))
        except (ValueError, LookupError, TypeError):
            raise ServerError(f"The model {self._model} is not a Closeup cascade.") from None

    async def _send(self, call: Call, seconds: float, retries: int) -> bytes:
        if self._is_closed:
            raise closed()
        task = asyncio.create_task(self._with_retries(call, seconds, retries))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await task
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if self._is_closed and not (caller and caller.cancelling()):
                raise closed() from None
            raise

    async def _with_retries(self, call: Call, seconds: float, retries: int) -> bytes:
        loop, model = asyncio.get_running_loop(), self._model + call.model_suffix
        deadline, attempt = loop.time() + seconds, 0
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    return await self._transport.infer(model, call, deadline - loop.time())
            except TimeoutError:
                message = f"{self._address} did not answer within {seconds:g} s."
                raise UnavailableError(message) from None
            except LastingError as error:
                raise UnavailableError(str(error)) from None
            except UnavailableError as error:
                pause = back_off(attempt)
                is_spent = attempt >= retries or loop.time() + pause >= deadline
                if is_spent or error.code == "timed_out":
                    raise
            await asyncio.sleep(pause)
            attempt += 1


def back_off(attempt: int) -> float:
    """Jittered, so that callers who were refused together don't come back together."""
    usual = min(math.ldexp(_FIRST_PAUSE_SECONDS, min(attempt, 30)), _LONGEST_PAUSE_SECONDS)
    return usual * random.uniform(0.5, 1.5)


def closed() -> CloseupError:
    return CloseupError("The client is closed.")


def _transport(connection: Connection) -> Transport:
    """Loads only the protocol that is used: each takes a quarter of a second."""
    if connection.address.is_grpc:
        from closeup._grpc import GrpcTransport

        return GrpcTransport(connection)
    from closeup._http import HttpTransport

    return HttpTransport(connection)
