"""What the applications of `closeup web` and `closeup watch` share: files, guards and errors."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from closeup import CloseupError
from closeup.web.access import Access, Guard
from closeup.web.refusals import RefusalError, response_to
from closeup_runtime.contract.errors import RequestError

_PAGE = Path(__file__).with_name("page")
# By our own list, since a machine's table of types may lack JavaScript's.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def application(routes: Sequence[Route], access: Access, page: Path = _PAGE) -> Starlette:
    """The routes and a folder's page, behind the guard. It may use `closeup web`'s files."""
    files = {x.name: x for folder in (_PAGE, page) for x in folder.iterdir() if x.suffix in _TYPES}
    errors = (RefusalError, CloseupError, RequestError, HTTPException, Exception)
    return Starlette(
        routes=[
            *routes,
            Route("/", _file(files["index.html"])),
            *(Route(f"/page/{name}", _file(each)) for name, each in files.items()),
        ],
        middleware=[
            Middleware(Guard, access),
            Middleware(
                CORSMiddleware,
                allow_origins=access.origins,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=["*"],
            ),
        ],
        exception_handlers={ClientDisconnect: _to_no_one, **dict.fromkeys(errors, _refuse)},
    )


def _file(path: Path) -> Callable[[Request], Awaitable[Response]]:
    async def send(_request: Request) -> Response:
        return Response(path.read_bytes(), headers=_PAGE_HEADERS, media_type=_TYPES[path.suffix])

    return send


async def _refuse(_request: Request, error: Exception) -> Response:
    return response_to(error)


async def _to_no_one(_request: Request, _error: Exception) -> Response:
    return Response(status_code=499)
