"""The route /search of `closeup web --index`."""

import asyncio
import base64
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from closeup.search import Index, Match, Matches
from closeup.web.refusals import RefusalError
from closeup_runtime.contract.errors import quoted, suggestion

Search = Callable[..., Matches]

_PARAMETERS = ("text", "like", "top", "classes")
_MOST_BODY_BYTES = 1 << 20
# Further searches wait, so that they leave threads and cores to the photos.
_AT_ONCE = 2


class SearchRoute:
    """GET searches by `text`, or `like` an earlier match. POST searches by an object's features."""

    def __init__(self, index: Index) -> None:
        self._index, self._turn = index, asyncio.Semaphore(_AT_ONCE)
        # For /describe.
        self.description = {
            "network": index.network,
            "labels": index.labels,
            "reads_text": index.reads_text,
        }

    async def answer(self, request: Request) -> Response:
        query = request.query_params
        for name in query:
            if name not in _PARAMETERS:
                message = f"there is no parameter {quoted(name)}; {suggestion(name, _PARAMETERS)}"
                raise RefusalError(400, "parameter_unknown", message)
            if name != "classes" and len(query.getlist(name)) > 1:
                raise _invalid(f"{quoted(name)} is given twice")
        search, top = await self._search_for(request), _number("top", query.get("top", "20"))
        async with self._turn:
            matches = await asyncio.to_thread(search, top=top, classes=query.getlist("classes"))
        # As ASCII, since a file's name need not be text.
        document = json.dumps({"format": 1, "matches": list(map(_entry, matches))})
        return Response(document, media_type="application/json")

    async def _search_for(self, request: Request) -> Search:
        query, has_body = request.query_params, request.method == "POST"
        if ("text" in query) + ("like" in query) + has_body != 1:
            raise _invalid("give one of text, like, and features in the body of a POST")
        if "text" in query:
            return partial(self._index.like_text, query["text"])
        if "like" in query:
            return partial(self._index.like_match, _number("like", query["like"]))
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BODY_BYTES:
                raise RefusalError(413, "file_too_large", "the features may have 1 MiB")
        try:
            document = json.loads(body)
            network, features = document["network"], list(map(float, document["features"]))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise _invalid('the body must be JSON: {"network": "...", "features": [...]}') from None
        if network != self._index.network:
            raise _invalid("these features are from another network than the index's")
        return partial(self._index.like_features, features)


def _entry(match: Match) -> dict[str, Any]:
    thumbnail = match.thumbnail and base64.b64encode(match.thumbnail).decode()
    # JavaScript's numbers can't hold an id.
    return {**match.to_dict(), "id": str(match.id), "thumbnail": thumbnail}


def _number(name: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 20):
        raise _invalid(f"{name} must be a whole number, not {quoted(text)}")
    return int(text)


def _invalid(message: str) -> RefusalError:
    return RefusalError(400, "parameter_invalid", message)
