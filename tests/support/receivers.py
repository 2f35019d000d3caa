"""A webhook and a real Mosquitto, for the events of `closeup watch`."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt import client as paho

from support import tools
from support.checks import until


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        hook.tries.append(self.headers)
        hook.may_answer.wait()
        if (status := hook.status) == 200:
            hook.events.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(status=200, port=0, tls=None):
    """Keeps the events that it takes. `status` and `may_answer` can be changed while it runs."""
    with ThreadingHTTPServer(("127.0.0.1", port), _Hook) as hook:
        if tls:
            hook.socket = tls.wrap_socket(hook.socket, server_side=True)
        hook.status, hook.events, hook.tries, hook.may_answer = status, [], [], threading.Event()
        hook.may_answer.set()
        hook.url = f"http{'s' * bool(tls)}://127.0.0.1:{hook.server_port}"
        threading.Thread(target=hook.serve_forever, args=[0.02]).start()
        try:
            yield hook
        finally:
            hook.may_answer.set()
            hook.shutdown()


def _is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def mosquitto(folder, port, *settings):
    """`settings` are lines of its configuration, and may add listeners after the first."""
    # As root it would become another user, who can't read the test's folder.
    lines = ["user root", "allow_anonymous true", f"listener {port} 127.0.0.1", *settings]
    (config := folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    with subprocess.Popen(
        [tools.find("mosquitto"), "-c", config], stderr=subprocess.DEVNULL
    ) as broker:
        try:
            until(lambda: _is_listening(port))
            yield
        finally:
            broker.terminate()


@contextmanager
def subscriber(port):
    """Gives the list of each message's topic and event. The broker keeps them while it is away."""
    messages, subscribed = [], threading.Event()
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _, __, x: messages.append((x.topic, json.loads(x.payload)))
    client.reconnect_delay_set(0.1, 0.1)
    client.connect("127.0.0.1", port)
    client.subscribe("#", qos=1)
    client.loop_start()
    try:
        assert subscribed.wait(60)
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()
