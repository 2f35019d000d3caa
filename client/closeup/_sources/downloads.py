"""HTTP downloads with verified TLS, passwords and cookies, which resume when they are cut."""

import ssl
import time
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, IncompleteRead
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from closeup._transport.retries import back_off

_RETRIES = 3


class Session:
    """Sends a URL's password only to its own host and port, and only when asked for it."""

    def __init__(self, context: ssl.SSLContext, timeout: float) -> None:
        self._timeout = timeout
        self._passwords = request.HTTPPasswordMgrWithDefaultRealm()
        # Not `build_opener`, whose handlers would let a playlist name a local file.
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=context),
            request.DataHandler(),
            request.UnknownHandler(),
            request.HTTPCookieProcessor(),
            request.HTTPRedirectHandler(),
            request.HTTPDigestAuthHandler(self._passwords),
            request.HTTPBasicAuthHandler(self._passwords),
            request.HTTPDefaultErrorHandler(),
            request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def get(self, url: str, start: int, end: int | None) -> HTTPResponse:
        """A response whose body begins at the byte `start`."""
        parts = urlsplit(url)
        if parts.username is not None:
            host = parts.netloc.rpartition("@")[2]
            user, password = unquote(parts.username), unquote(parts.password or "")
            default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
            origin = host + ("" if parts.port else default_port)
            self._passwords.add_password(None, origin, user, password)
            url = parts._replace(netloc=host).geturl()
        headers = {"User-Agent": "Closeup"}
        if start or end:
            headers["Range"] = f"bytes={start}-{end - 1 if end else ''}"
        asked = request.Request(url, headers=headers)
        response: HTTPResponse = self._opener.open(asked, timeout=self._timeout)
        # A server may ignore the range.
        while start and response.status != HTTPStatus.PARTIAL_CONTENT:
            if not (skipped := response.read(min(start, 1 << 20))):
                raise IncompleteRead(b"")
            start -= len(skipped)
        return response


class Download:
    """A URL's bytes from `start` to `end`, as a file to read."""

    def __init__(self, session: Session, url: str, start: int = 0, end: int | None = None) -> None:
        self._session, self._position, self._end = session, start, end
        self._response: HTTPResponse | None = None
        self._url = url
        self.final_url = url

    def read(self, size: int) -> bytes:
        for attempt in range(_RETRIES):
            try:
                return self._read(size)
            except (OSError, HTTPException) as error:
                self.close()
                if not _may_pass(error):
                    raise
            time.sleep(back_off(attempt))
        return self._read(size)

    def close(self) -> None:
        if self._response:
            self._response.close()
        self._response = None

    def _read(self, size: int) -> bytes:
        size = min(size, self._end - self._position) if self._end else size
        if not size:
            return b""
        if not self._response:
            self._response = self._session.get(self._url, self._position, self._end)
            self.final_url = self._response.url
        data = self._response.read1(size)
        if not data and getattr(self._response, "length", None):
            raise IncompleteRead(b"")
        self._position += len(data)
        return data


def _may_pass(error: Exception) -> bool:
    """Whether another try could succeed."""
    if isinstance(error, HTTPError):
        return error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
    cause = error.reason if isinstance(error, URLError) else error
    return isinstance(cause, ConnectionError | TimeoutError | IncompleteRead | ssl.SSLEOFError)
