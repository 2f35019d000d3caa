"""Fetches the playlists, keys and segments of an HLS source for FFmpeg.

FFmpeg's own client checks the certificate of the first playlist only, and skips a segment that it
can't fetch without telling its caller.
"""

import base64
import io
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urljoin

import av

from closeup._sources import tls
from closeup._sources.downloads import Download, Session

_CHUNK_BYTES = 1 << 15
_MOST_PLAYLIST_BYTES = 64 << 20
_ENCRYPTED = re.compile(r"crypto[+:]")
# A line that is no tag, or a tag's URI attribute.
_ADDRESS = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]+', re.MULTILINE)


class Fetcher:
    """Opens each URL for PyAV. `on_failure` is told why one could not be fetched."""

    def __init__(self, session: Session, on_failure: Callable[[str], None]) -> None:
        self._session, self._on_failure = session, on_failure

    def __call__(self, url: str, _flags: int, options: dict[str, str]) -> "_Chunks":
        return _Chunks(self._until_failure(url, options))

    def _until_failure(self, url: str, options: dict[str, str]) -> Iterator[bytes]:
        """A file that fails just ends, since an exception in a callback costs FFmpeg a packet."""
        try:
            if encrypted := _ENCRYPTED.match(url):
                yield _decrypted(b"".join(self._content(url[encrypted.end() :], options)), options)
            else:
                yield from self._content(url, options)
        except (OSError, HTTPException, ValueError, EOFError, av.FFmpegError) as error:
            self._on_failure(_cause(error))

    def _content(self, url: str, options: dict[str, str]) -> Iterator[bytes]:
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0)) or None
        with closing(Download(self._session, url, start, end)) as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            if not (first := next(chunks, b"")):
                raise EOFError
            if not start and first.startswith(b"#EXTM3U"[: len(first)]):
                yield _with_absolute_urls(first, chunks, file.final_url)
            else:
                yield first
                yield from chunks


class _Chunks:
    """An iterator of bytes as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._buffer = chunks, io.BytesIO()

    def read(self, size: int) -> bytes:
        if not (data := self._buffer.read(size)):
            self._buffer = io.BytesIO(next(self._chunks, b""))
        return data or self._buffer.read(size)


def _with_absolute_urls(first: bytes, rest: Iterator[bytes], base: str) -> bytes:
    """The playlist with its entries resolved, since FFmpeg doesn't learn of a redirect."""
    content = bytearray(first)
    for chunk in rest:
        content += chunk
        if len(content) > _MOST_PLAYLIST_BYTES:
            raise ValueError

    def resolved(entry: re.Match[str]) -> str:
        return urljoin(base, quote(entry[0].strip(), "%/:?#[]@!$&'()*+,;=", "latin-1"))

    return _ADDRESS.sub(resolved, content.decode("latin-1")).encode("latin-1")


def _decrypted(content: bytes, options: dict[str, str]) -> bytes:
    """A segment in AES-128, by FFmpeg's `crypto` protocol."""
    url = f"crypto:data:video/mp2t;base64,{base64.b64encode(content).decode()}"
    with av.open(url, "r", "data", {key: options[key] for key in ("key", "iv")}) as container:
        return b"".join(map(bytes, container.demux()))


def _cause(error: Exception) -> str:
    """An error's cause, in words that hold no URL."""
    if isinstance(error, HTTPError):
        return f"the server returned {error.code} {error.reason}"
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return tls.refusal(cause)
    return getattr(cause, "strerror", None) or "it is empty or incomplete, or can't be fetched"
