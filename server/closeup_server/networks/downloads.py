"""Checked downloads into the user's cache. Closeup contacts no other host."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests

from closeup_server.errors import ConfigError, DownloadError
from closeup_server.files import folders
from closeup_server.networks import hugging_face
from closeup_server.networks.hugging_face import HubFile

# Seconds to connect, and between bytes. Some firewalls drop a connection without a word.
_TIMEOUTS = (5, 120)

log = logging.getLogger(__name__)
pooch.get_logger().setLevel(logging.WARNING)


@dataclass(frozen=True)
class Download:
    file_name: str
    source: HubFile | str  # A string is a URL.
    sha256: str

    @property
    def url(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.url()


def fetch(download: Download) -> Path:
    """The user's own copy, else the cached one. That is checked each time, and fetched if wrong."""
    if supplied := _supplied(download.file_name):
        return supplied
    folder = folders.cache() / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        name, downloader = download.file_name, partial(_download, download)
        return Path(
            pooch.retrieve(download.url, download.sha256, name, folder, downloader=downloader)
        )
    except requests.HTTPError as error:
        cause = f"the server answered {error.response.status_code}"
    except requests.exceptions.SSLError:
        cause = "its TLS certificate is not trusted; see REQUESTS_CA_BUNDLE"
    except requests.RequestException:
        cause = "the connection failed"
    except ValueError:
        cause = "what arrived has the wrong SHA-256"
    raise _failure(download, cause)


def _supplied(file_name: str) -> Path | None:
    setting = os.environ.get("CLOSEUP_MODELS")
    if not setting:
        return None
    folder = folders.typed(setting)
    if not folder.is_dir():
        raise ConfigError(f"CLOSEUP_MODELS is {folder}, which is not a folder.")
    spellings = (folder / file_name, folder / file_name.replace("_", "-"))
    return next((path for path in spellings if path.is_file()), None)


def _download(download: Download, _url: str, target: str, _registry: object) -> None:
    file = download.source
    url = file.url(hugging_face.endpoint()) if isinstance(file, HubFile) else file
    if isinstance(file, HubFile) and hugging_face.is_offline():
        raise _failure(download, "HF_HUB_OFFLINE is set")
    parts = urlsplit(url)
    # Leaves out the password that a mirror's address may hold.
    log.info("Downloading %s%s", parts.hostname, parts.path)
    if isinstance(file, HubFile):
        # The plain request below then names the cause. It also serves where that library can't:
        # with a mirror that only holds files, with REQUESTS_CA_BUNDLE, or with a .netrc.
        with suppress(Exception):
            hugging_face.download(file, Path(target), _TIMEOUTS[0])
            return
    pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 18, timeout=_TIMEOUTS)(url, target, None)


def _failure(download: Download, cause: str) -> DownloadError:
    return DownloadError(
        f"Can't download {download.file_name}: {cause}.\n"
        f"To supply it yourself, save {download.url} as {download.file_name} in a folder, "
        "and set CLOSEUP_MODELS to that folder."
    )
