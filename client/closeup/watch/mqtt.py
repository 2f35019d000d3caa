"""Publishes events to an MQTT broker."""

import json
import queue
import re
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from closeup._sources import tls
from closeup.watch import addresses
from closeup.watch.events import Event
from closeup.watch.receivers import TIMEOUT_SECONDS, DeliveryError, cause_of

# The separator, the wildcards, the escape itself, and what brokers refuse.
_UNSAFE = re.compile(r"[/+#%\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]")


class Broker:
    """Publishes to PREFIX/CAMERA/EVENT, and waits for each acknowledgement.

    It speaks MQTT 5, since earlier brokers acknowledge even a message that they refuse.
    """

    def __init__(self, url: str, ca_file: str | None) -> None:
        self._url, self._ca_file, self.place = urlsplit(url), ca_file, addresses.shown(url)
        self._prefix = unquote(self._url.path).strip("/") or "closeup"
        self._client: paho.Client | None = None
        self._replies: queue.SimpleQueue[ReasonCode | None] = queue.SimpleQueue()

    def send(self, event: Event) -> None:
        camera = _UNSAFE.sub(lambda found: quote(found[0], safe=""), event.camera)
        try:
            client = (
                self._client if self._client and self._client.is_connected() else self._connect()
            )
            client.publish(
                f"{self._prefix}/{camera}/{event.event}", json.dumps(event.to_dict()), qos=1
            )
            self._await_reply()
        except (OSError, ValueError, DeliveryError) as error:
            # The outbox repeats the event, so paho must not do that as well.
            self.close()
            raise (
                error if isinstance(error, DeliveryError) else DeliveryError(cause_of(error))
            ) from None

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> paho.Client:
        self.close()
        url, uses_tls = self._url, self._url.scheme == "mqtts"
        replies = self._replies = queue.SimpleQueue()
        client = paho.Client(
            CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, reconnect_on_failure=False
        )
        client.on_connect = client.on_publish = lambda *arguments: replies.put(arguments[3])
        client.on_disconnect = lambda *_: replies.put(None)
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if uses_tls:
            client.tls_set(self._ca_file or tls.usual_file())
        client.connect(url.hostname or "", url.port or (8883 if uses_tls else 1883))
        self._client = client
        client.loop_start()
        self._await_reply()
        return client

    def _await_reply(self) -> None:
        try:
            reason = self._replies.get(timeout=TIMEOUT_SECONDS)
        except queue.Empty:
            raise DeliveryError(f"no answer within {TIMEOUT_SECONDS} s") from None
        if reason is None:
            raise DeliveryError("the broker has closed the connection")
        if reason.is_failure:
            raise DeliveryError(f"the broker says {str(reason)!r}")
