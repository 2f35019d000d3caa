"""Checked downloads into the user's cache. Closeup contacts no other host."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests
from tqdm import tqdm

from closeup_server.errors import ConfigError, DownloadError
from closeup_server.files import folders

HUGGING_FACE = "https://huggingface.co"
# Seconds to connect, and between bytes. Some firewalls drop a connection without a word.
_TIMEOUTS = (5, 120)

log = logging.getLogger(__name__)
pooch.get_logger().setLevel(logging.WARNING)


@dataclass(frozen=True)
class Download:
    file_name: str
    url: str
    sha256: str


def fetch(download: Download) -> Path:
    """The user's own copy, else the cached one. That is checked each time, and fetched if wrong."""
    if supplied := _supplied(download.file_name):
        return supplied
    mirror = os.environ.get("HF_ENDPOINT") or HUGGING_FACE
    url = download.url.replace(HUGGING_FACE, mirror.rstrip("/"), 1)
    folder = folders.cache() / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return Path(
            pooch.retrieve(url, download.sha256, download.file_name, folder, downloader=_download)
        )
    except requests.HTTPError as error:
        cause = f"the server answered {error.response.status_code}"
    except requests.exceptions.SSLError:
        cause = "its TLS certificate is not trusted; see REQUESTS_CA_BUNDLE"
    except requests.RequestException:
        cause = "the connection failed"
    except ValueError:
        cause = "what arrived has the wrong SHA-256"
    raise DownloadError(
        f"Can't download {download.file_name}: {cause}.\n"
        f"To supply it yourself, save {download.url} as {download.file_name} in a folder, "
        "and set CLOSEUP_MODELS to that folder."
    )


def _supplied(file_name: str) -> Path | None:
    setting = os.environ.get("CLOSEUP_MODELS")
    if not setting:
        return None
    folder = folders.typed(setting)
    if not folder.is_dir():
        raise ConfigError(f"CLOSEUP_MODELS is {folder}, which is not a folder.")
    spellings = (folder / file_name, folder / file_name.replace("_", "-"))
    return next((path for path in spellings if path.is_file()), None)


def _download(url: str, target: str, _registry: object) -> None:
    parts = urlsplit(url)
    # Leaves out the password that a mirror's address may hold.
    log.info("Downloading %s%s", parts.hostname, parts.path)
    with requests.get(url, stream=True, timeout=_TIMEOUTS) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0)) or None
        with Path(target).open("wb") as file, tqdm(total=size, unit="B", unit_scale=True) as bar:
            for chunk in response.iter_content(1 << 18):
                bar.update(file.write(chunk))
