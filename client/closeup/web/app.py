"""The routes of `closeup web`."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from closeup import AsyncClient, CloseupError, UnavailableError
from closeup._entries import write
from closeup.search import Index
from closeup.web import pages, query, schema
from closeup.web.access import Access
from closeup.web.preview import TRANSPARENCY_HEADER, Previews
from closeup.web.refusals import RefusalError
from closeup.web.search_routes import SearchRoute
from closeup.web.uploads import Uploads
from closeup_runtime.settings import Limits

Answer = TypeVar("Answer")

_HEALTH_SECONDS = 5
_OWN_SERVER_IS_DOWN = (
    "the Triton server that `closeup web` started doesn't answer. If it isn't back within a "
    "minute, press Ctrl-C in the terminal and run `closeup web` again"
)


def create(
    client: AsyncClient,
    access: Access,
    limits: Limits,
    owns_server: bool = False,
    index: Index | None = None,
) -> Starlette:
    # A refused form is the caller's business, not the log's.
    logging.getLogger("python_multipart").addHandler(logging.NullHandler())
    search = None if index is None else SearchRoute(index)

    @contextmanager
    def calling_triton() -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            # The SDK's advice is about an address, and this user never chose one.
            if owns_server and not error.code:
                raise UnavailableError(_OWN_SERVER_IS_DOWN) from error
            raise

    async def description() -> dict[str, Any]:
        with calling_triton():
            cascade = await client.describe()
        entry = write(
            cascade,
            classifiers={name: write(each) for name, each in cascade.classifiers.items()},
            parts={name: write(each) for name, each in cascade.parts.items()},
        )
        file_mib = min(limits.file_mib, entry.get("file_mib") or limits.file_mib)
        return {"format": 1, **entry, "file_mib": file_mib, "index": search and search.description}

    async def true_limit() -> float:
        try:
            return float((await asyncio.wait_for(description(), _HEALTH_SECONDS))["file_mib"])
        except (CloseupError, TimeoutError):
            return limits.file_mib

    uploads, previews = Uploads(limits.file_mib, true_limit), Previews(limits)

    async def predict(request: Request) -> Response:
        parameters = query.parameters(request.query_params)
        async with uploads.photo(request) as file:
            with calling_triton():
                # Always bytes: the SDK would open a string as a path.
                result = await _while_wanted(request, client.predict(file, **parameters))
            if query.prefers_jpeg(request.headers.get("accept", "")):
                drawn = await _while_wanted(request, previews.drawn(file, result))
                return Response(drawn, media_type="image/jpeg")
        return JSONResponse(result.to_dict())

    async def preview(request: Request) -> Response:
        full_size = query.wants_full_size(request.query_params)
        async with uploads.photo(request) as file:
            made = await _while_wanted(request, previews.of(file, full_size))
        headers = {TRANSPARENCY_HEADER: "dropped"} if made.lost_transparency else {}
        return Response(made.jpeg, headers=headers, media_type="image/jpeg")

    async def describe(_request: Request) -> Response:
        return JSONResponse(await description())

    async def health(_request: Request) -> Response:
        try:
            await asyncio.wait_for(description(), _HEALTH_SECONDS)
        except (CloseupError, TimeoutError) as error:
            message = str(error) or f"the cascade did not answer within {_HEALTH_SECONDS} s"
            raise RefusalError(503, "server_unavailable", message) from None
        return JSONResponse({"status": "ready"})

    async def openapi(_request: Request) -> Response:
        return JSONResponse(schema.document())

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/preview", preview, methods=["POST"]),
        Route("/describe", describe),
        Route("/health", health),
        Route("/openapi.json", openapi),
    ]
    if search:
        routes.append(Route("/search", search.answer, methods=["GET", "POST"]))
    return pages.application(routes, access)


async def _while_wanted(request: Request, work: Coroutine[Any, Any, Answer]) -> Answer:
    """Awaits work unless the caller leaves, which is all there is to receive after the body."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            return working.result()
        raise ClientDisconnect
    finally:
        working.cancel()
        leaving.cancel()
