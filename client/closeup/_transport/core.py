"""What both clients do: sending a call, and reading its answer. It runs on an event loop."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from closeup._description import Cascade
from closeup._errors import CloseupError, InvalidRequestError, ServerError, UnavailableError
from closeup._images import file_of
from closeup._objects import Classification, classification
from closeup._results import Result, remember
from closeup._transport.address import Connection
from closeup._transport.calls import (
    Call,
    for_crops,
    for_description,
    for_photo,
    many_parameters,
    photo_parameters,
)
from closeup._transport.retries import Retries
from closeup._types import Array, ImageSource

Answer = TypeVar("Answer")

_POLL_SECONDS = 0.2


class Transport(Protocol):
    async def infer(self, model: str, call: Call, seconds: float) -> bytes: ...
    async def close(self) -> None: ...


@dataclass(frozen=True)
class Upload:
    """An image as a file. It is made before a method returns, so the array may be reused."""

    file: bytes
    source: ImageSource


class Core:
    def __init__(self, connection: Connection, model: str, timeout: float, retries: int) -> None:
        if not timeout > 0 or retries < 0:
            raise ValueError("timeout must be above 0, and retries 0 or more")
        # gRPC's clock overflows on infinity.
        self._model, self._timeout, self._retries = model, min(timeout, 1e7), retries
        self._policy = Retries(connection.address.host_and_port)
        self._is_patient = False
        self._transport = _transport(connection)
        self._running: set[asyncio.Task[bytes]] = set()
        self._is_closed = False

    photo_parameters = staticmethod(photo_parameters)
    many_parameters = staticmethod(many_parameters)
    crop_calls = staticmethod(for_crops)

    def expect_restarts(self) -> None:
        """Makes every call wait as `predict_many` does. The server is known to be there."""
        self._is_patient = True
        self._policy.known_models |= {self._model, f"{self._model}_crops"}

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

    async def predict(
        self, upload: Upload, parameters: dict[str, str], patient: bool = False
    ) -> Result:
        """Sends one photo. Here and below, a patient call waits for a server that restarts."""
        result = await self._ask(for_photo(upload.file, parameters), Result.from_dict, patient)
        remember(result, upload.source, upload.file)
        return result

    async def result_or_error(
        self, upload: Upload | CloseupError, parameters: dict[str, str]
    ) -> Result | CloseupError:
        if isinstance(upload, CloseupError):
            return upload
        try:
            call = for_photo(upload.file, parameters)
            result = await self._ask(call, Result.from_dict, patient=True)
        except CloseupError as error:
            # A new one, since the traceback would keep the upload in memory.
            return type(error)(str(error))
        remember(result, upload.source, None)
        return result

    async def classify(
        self, calls: Iterable[Call], patient: bool = False
    ) -> list[list[Classification]]:
        other = "gives raw features; use features()"
        ranked = await self._for_each_crop(calls, "classifications", other, patient)
        return [list(map(classification, each)) for each in ranked]

    async def features(self, calls: Iterable[Call]) -> Array:
        rows = await self._for_each_crop(calls, "features", "gives classes; use classify()")
        return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)

    async def describe(self) -> Cascade:
        return await self._ask(for_description(), Cascade._from_dict)

    async def wait_until_ready(self, timeout: float) -> None:
        """Polls the cascade itself, since Triton's own routes stay ready while it drains."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while True:
            seconds = min(max(deadline - loop.time(), _POLL_SECONDS), self._timeout)
            try:
                await self._send(for_description(), seconds, retries=0)
                return
            except (InvalidRequestError, UnavailableError, ServerError) as error:
                if loop.time() + _POLL_SECONDS > deadline:
                    message = f"{self._model} was not ready within {timeout:g} s. {error}"
                    raise UnavailableError(message) from None
            await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        """Closes the transport. Calls in flight end with an error."""
        if self._is_closed:
            return
        self._is_closed = True
        own = [each for each in [*self._running] if each.get_loop() is asyncio.get_running_loop()]
        for task in own:
            task.cancel()
        await asyncio.gather(*own, return_exceptions=True)
        await self._transport.close()

    async def _for_each_crop(
        self, calls: Iterable[Call], key: str, otherwise: str, patient: bool = False
    ) -> list[Any]:
        def read(document: Mapping[str, Any]) -> list[Any]:
            if not all(crop.get(key) for crop in document["crops"]):
                raise InvalidRequestError(f"parameter_invalid: this classifier {otherwise}")
            return [answer for crop in document["crops"] for answer in crop[key].values()]

        return [each for call in calls for each in await self._ask(call, read, patient)]

    async def _ask(
        self, call: Call, read: Callable[[Any], Answer], patient: bool = False
    ) -> Answer:
        reply = await self._send(call, self._timeout, self._retries, patient or self._is_patient)
        try:
            return read(json.loads(reply))
        except (ValueError, LookupError, TypeError):
            raise ServerError(f"The model {self._model} is not a Closeup cascade.") from None

    async def _send(self, call: Call, seconds: float, retries: int, patient: bool = False) -> bytes:
        if self._is_closed:
            raise closed()
        model = self._model + call.model_suffix
        once = partial(self._transport.infer, model, call)
        task = asyncio.create_task(self._policy.send(model, once, seconds, retries, patient))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await task
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if self._is_closed and not (caller and caller.cancelling()):
                raise closed() from None
            raise


def closed() -> CloseupError:
    return CloseupError("The client is closed.")


def _transport(connection: Connection) -> Transport:
    """Loads only the protocol that is used: each takes a quarter of a second."""
    if connection.address.is_grpc:
        from closeup._transport.grpc import GrpcTransport

        return GrpcTransport(connection)
    from closeup._transport.http import HttpTransport

    return HttpTransport(connection)
