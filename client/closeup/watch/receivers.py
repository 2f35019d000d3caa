"""Sends the outbox's events to a file or a webhook, in order and until each has arrived."""

import json
import logging
import os
import ssl
import threading
from collections.abc import Mapping
from contextlib import closing
from io import FileIO
from pathlib import Path
from typing import Protocol

import requests

from closeup._outputs import destinations
from closeup._sources import tls
from closeup._transport.retries import back_off
from closeup.watch import addresses
from closeup.watch.events import Event
from closeup.watch.outbox import Outbox

TIMEOUT_SECONDS = 10
_WAKE_SECONDS = 0.2

log = logging.getLogger(__name__)


class DeliveryError(Exception):
    """An event may not have arrived. Its text holds no secret."""


class Receiver(Protocol):
    place: str  # For messages.

    def send(self, event: Event) -> None: ...
    def close(self) -> None: ...


def deliver(outbox: Outbox, name: str, receiver: Receiver, stop: threading.Event) -> None:
    """Passes one receiver its events until `stop` is set."""
    attempt, causes = 0, set[str]()
    with closing(receiver):
        while not stop.is_set():
            if not (waiting := outbox.first(name, _WAKE_SECONDS)):
                continue
            try:
                receiver.send(waiting[1])
            except DeliveryError as error:
                if str(error) not in causes:
                    log.warning("Events for %s wait in the outbox: %s.", receiver.place, error)
                causes.add(str(error))
                stop.wait(back_off(attempt))
                attempt += 1
                continue
            outbox.remove(name, waiting[0])
            if causes:
                log.info("%s takes events again.", receiver.place)
            attempt, causes = 0, set()


def cause_of(error: BaseException) -> str:
    """Why a connection failed. The libraries' own messages quote the URL."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ssl.SSLCertVerificationError):
            problem = inner.verify_message.rstrip(".")
            return f"its certificate is not trusted ({problem}); name its issuer's in send.ca_file"
        if isinstance(inner, TimeoutError):
            return f"no answer within {TIMEOUT_SECONDS} s"
        if isinstance(inner, OSError) and isinstance(inner.errno, int) and inner.strerror:
            return inner.strerror
        inner = inner.__cause__ or inner.__context__
    return "the connection failed"


class EventFile:
    """Appends a line of JSON for each event. It opens the file each time, which may be rotated."""

    def __init__(self, path: Path) -> None:
        self._path, self.place = path, str(path)

    def send(self, event: Event) -> None:
        try:
            with FileIO(self._path, "a+") as file:
                end = file.seek(0, os.SEEK_END)
                is_cut = end and os.pread(file.fileno(), 1, end - 1) != b"\n"
                try:
                    line = "\n" * bool(is_cut) + json.dumps(event.to_dict()) + "\n"
                    destinations.append(file, line.encode())
                except OSError:
                    file.truncate(end)
                    raise
        except OSError as error:
            raise DeliveryError(error.strerror) from None

    def close(self) -> None:
        pass


class Webhook:
    """Posts each event as JSON. Only a status from 200 to 299 counts as its arrival."""

    def __init__(self, url: str, headers: Mapping[str, str], ca_file: str | None) -> None:
        self._url, self._ca_file, self.place = (
            url,
            ca_file or tls.usual_file(),
            addresses.shown(url),
        )
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": "Closeup", **headers})
        self.close = self._session.close

    def send(self, event: Event) -> None:
        try:
            # A redirect would turn the POST into a GET, and carry the headers elsewhere.
            status = self._session.post(
                self._url,
                json=event.to_dict(),
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
                verify=self._ca_file,
            ).status_code
        except (OSError, ValueError) as error:
            raise DeliveryError(cause_of(error)) from None
        if status not in range(200, 300):
            raise DeliveryError(f"it answers with the status {status}")
