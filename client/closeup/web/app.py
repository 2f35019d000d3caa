"""The routes of `closeup web`."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from closeup import AsyncClient, CloseupError
from closeup._entries import write
from closeup.web import pages, query, schema
from closeup.web.access import Access
from closeup.web.preview import Previews
from closeup.web.refusals import RefusalError
from closeup.web.uploads import Uploads
from closeup_runtime.settings import Limits

Answer = TypeVar("Answer")

_HEALTH_SECONDS = 5


def create(client: AsyncClient, access: Access, limits: Limits) -> Starlette:
    # A refused form is the caller's business, not the log's.
    logging.getLogger("python_multipart").addHandler(logging.NullHandler())
    uploads, previews = Uploads(limits.file_mib), Previews(limits)

    async def predict(request: Request) -> Response:
        parameters = query.parameters(request.query_params)
        async with uploads.photo(request) as file:
            # Always bytes: the SDK would open a string as a path.
            result = await _while_wanted(request, client.predict(file, **parameters))
        return JSONResponse(result.to_dict())

    async def preview(request: Request) -> Response:
        async with uploads.photo(request) as file:
            return Response(
                await _while_wanted(request, previews.of(file)), media_type="image/jpeg"
            )

    async def describe(_request: Request) -> Response:
        cascade = await client.describe()
        entry = write(
            cascade,
            classifiers={name: write(each) for name, each in cascade.classifiers.items()},
            parts={name: write(each) for name, each in cascade.parts.items()},
        )
        return JSONResponse({"format": 1, **entry})

    async def health(_request: Request) -> Response:
        try:
            await asyncio.wait_for(client.describe(), _HEALTH_SECONDS)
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
