"""The photo in a request. It is held in memory, and only until the answer."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, create_form_parser
from starlette.requests import Request

from closeup.web.refusals import RefusalError
from closeup_runtime.contract.errors import quoted
from closeup_runtime.uploads.room import Room

FIELD = "image"

# A form's boundaries and headers don't count against the file.
_FORM_BYTES = 16 << 10
# All uploads together may be as large as this many of the largest.
_FILES_HELD = 8
_SILENT_SECONDS = 60


class _TooLargeError(Exception):
    pass


class Uploads:
    """Receives photos of up to `file_mib`. `true_limit` gives the server's limit if it is lower."""

    def __init__(self, file_mib: float, true_limit: Callable[[], Awaitable[float]]) -> None:
        self._most_bytes, self._true_limit = int(file_mib * 2**20), true_limit
        self._room = Room(_FILES_HELD * (self._most_bytes + _FORM_BYTES))

    @asynccontextmanager
    async def photo(self, request: Request) -> AsyncIterator[bytes]:
        try:
            async with self._received(request) as file:
                yield file
        except _TooLargeError:
            message = f"a file may have {await self._true_limit():g} MiB"
            raise RefusalError(413, "file_too_large", message) from None

    @asynccontextmanager
    async def _received(self, request: Request) -> AsyncIterator[bytes]:
        kind = request.headers.get("content-type", "")
        is_form = kind.lower().startswith("multipart/form-data")
        limit = self._most_bytes + _FORM_BYTES * is_form
        self._check(int(request.headers.get("content-length", 0)), limit)
        with self._room.place() as place:
            check = partial(self._check, limit=limit)
            try:
                chunks = await place.receive(request.stream(), check, _SILENT_SECONDS)
            except TimeoutError:
                message = f"the upload stood still for {_SILENT_SECONDS} s"
                raise RefusalError(408, "upload_stalled", message) from None
            file = await asyncio.to_thread(_in_form, kind, chunks) if is_form else b"".join(chunks)
            chunks.clear()
            self._check(len(file), self._most_bytes)
            yield file

    def _check(self, size: int, limit: int) -> None:
        if size > limit:
            raise _TooLargeError


def _in_form(content_type: str, chunks: list[bytes]) -> bytes:
    files: list[bytes] = []

    def take(part: Field | File) -> None:
        name = (part.field_name or b"").decode(errors="replace")
        if name != FIELD:
            raise _invalid(
                f"the form has the field {quoted(name)}; "
                f"the photo goes in {FIELD!r}, and parameters go in the query"
            )
        if files:
            raise _invalid("the form has several photos; send a request for each")
        if isinstance(part, File):
            part.file_object.seek(0)
        files.append(part.file_object.read() if isinstance(part, File) else part.value or b"")

    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, take, take, {"MAX_MEMORY_FILE_SIZE": math.inf})
        for chunk in chunks:
            parser.write(chunk)
    except FormParserError as error:
        raise _invalid(
            f"the form can't be read ({str(error)[:100]}); "
            "with FormData, leave Content-Type to the browser"
        ) from None
    if not files:
        raise _invalid(f"the form has no complete field {FIELD!r}")
    return files[0]


def _invalid(message: str) -> RefusalError:
    return RefusalError(400, "form_invalid", message)
