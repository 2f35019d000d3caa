"""Opens a file, a URL or a camera with FFmpeg."""

import errno
import os
import sys
from contextlib import ExitStack, closing

import av
from av.container import InputContainer

from closeup._errors import CloseupError, InvalidRequestError, UnavailableError
from closeup._sources import hls, names, playlists
from closeup._sources.downloads import Session
from closeup._sources.frames import USUAL_FPS
from closeup._sources.tls import TrustStore
from closeup._types import FilePath

# FFmpeg takes a clock that was set back for one that has overflowed, and adds 26 hours.
_OPTIONS = {"correct_ts_overflow": "0"}
_URL_OPTIONS = _OPTIONS | {
    # Over UDP, a busy network smears the pictures.
    "rtsp_flags": "prefer_tcp",
    # The default delays a stream by 5 s.
    "analyzeduration": "1000000",
    # These resume a recording, and do nothing for a live stream.
    "reconnect": "1",
    "reconnect_delay_max": "4",
}
# They only work with FFmpeg's own client.
_HLS_OPTIONS = {"http_persistent": "0", "http_multiple": "0"}
# These open further connections, for which FFmpeg checks no certificate.
_LIST_FORMATS = {"hls", "dash", "concat", "imf"}
_UNVERIFIED_SCHEMES = ("rtmpts:", "hls+")
_INDEXED_LAST = (".mp4", ".mov", ".m4v")


class Input:
    """An open container. Raises a CloseupError that holds no secret if there can be none."""

    def __init__(self, source: str, ca_file: FilePath | None, timeout: float) -> None:
        self._source, self._timeout = source, timeout
        self._trust: TrustStore | None = None
        self.missing_part: str | None = None
        """Why a file of its playlist could not be read, once that has happened."""
        with ExitStack() as stack:
            if names.is_url(source):
                self._trust = stack.enter_context(closing(TrustStore(source, ca_file)))
            self.container = stack.enter_context(self._opened())
            self.close = stack.pop_all().close

    def _opened(self) -> InputContainer:
        try:
            return self._open_url(self._trust) if self._trust else self._open_local()
        except (av.FFmpegError, ValueError) as error:
            cause = self._cause(error)
        # Raised out here, because PyAV's own error holds the whole URL.
        kind: type[CloseupError] = UnavailableError if self._trust else InvalidRequestError
        raise kind(f"video_unreadable: {names.shown(self._source)} can't be opened: {cause}")

    def _open_local(self) -> InputContainer:
        source = self._source
        if file := names.file_of(source):
            for each in playlists.files_read(file)[1:]:
                if not (os.path.isfile(each) and each.stat().st_size):  # noqa: PTH113
                    self.missing_part = f"{each.name} is missing or empty"
            # Without the prefix, a colon in a file's name would end a protocol's.
            return av.open(f"file:{file}", "r", None, dict(_OPTIONS), metadata_errors="replace")
        if sys.platform == "darwin":
            return av.open(source, "r", "avfoundation", {"framerate": str(USUAL_FPS)})
        return av.open(f"/dev/video{source}" if source.isdecimal() else source, "r", "v4l2")

    def _open_url(self, trust: TrustStore) -> InputContainer:
        source, timeout = self._source, self._timeout
        if source.lower().startswith(_UNVERIFIED_SCHEMES):
            raise av.FFmpegError(errno.ENOTSUP, "FFmpeg checks no certificate with this protocol")
        allowed = {"format_whitelist": ",".join(av.formats_available - _LIST_FORMATS)}
        options = _URL_OPTIONS | trust.ffmpeg_options() | allowed
        try:
            return av.open(source, "r", None, options, timeout=timeout, metadata_errors="replace")
        except av.FFmpegError as error:
            # That is how FFmpeg refuses a format.
            if error.errno != errno.EINVAL or not source.startswith(("http:", "https:")):
                raise
        fetcher = hls.Fetcher(Session(trust.context(), timeout / 2), self._note_missing)
        options = _URL_OPTIONS | _HLS_OPTIONS
        return av.open(
            source, "r", "hls", options, timeout=timeout, metadata_errors="replace", io_open=fetcher
        )

    def _note_missing(self, cause: str) -> None:
        self.missing_part = f"a part of its playlist failed, because {cause}"

    def _cause(self, error: Exception) -> str:
        source = self._source
        cause = getattr(error, "strerror", None) or "this system's FFmpeg can't open it"
        if self.missing_part:
            cause = self.missing_part
        elif isinstance(error, av.ExitError):
            cause = f"no answer within {self._timeout} s"
        elif isinstance(error, av.InvalidDataError) and source.lower().endswith(_INDEXED_LAST):
            cause += ". If it was cut short or is still being written, its index is missing."
        elif self._trust and getattr(error, "errno", None) == errno.EIO:
            guess = ". Is its host's name right, and does it redirect only to trusted servers?"
            cause = self._trust.objection() or cause + guess
        if names.is_camera(source):
            cause += ". Is a camera connected under that number?"
        elif names.has_a_raw_password(source):
            cause += ". In a password, write # as %23, / as %2F and ? as %3F."
        return cause
