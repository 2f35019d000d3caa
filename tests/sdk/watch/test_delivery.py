"""The outbox, the webhook and MQTT."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import trustme

from closeup import CloseupError
from closeup.watch import Event
from closeup.watch.outbox import Outbox
from support import receivers, sites, tools, videos
from support.checks import until
from support.file_server import tls_context
from support.folders import rows
from support.sites import GATE, KINDS


def kinds(events):
    return [each["event"] for each in events]


@pytest.mark.parametrize("status", [500, 401, 302])
def test_events_wait_in_order_until_the_webhook_takes_them(paint, caplog, monkeypatch, status):
    monkeypatch.setenv("TOKEN", "s3cret")
    with receivers.webhook(status) as hook:
        send = f'[send]\nwebhook = "{hook.url}/${{TOKEN}}"\nheaders.X-Key = "${{TOKEN}}"'
        with sites.watching(paint.client, GATE + send) as run:
            until(lambda: run.kinds() == KINDS and len(hook.tries) > 2)
            assert not run.done.done()
            hook.status = 200
            run.done.result(60)
    assert hook.events == [each.to_dict() for each in run.events]
    assert hook.tries[0]["X-Key"] == "s3cret"
    assert (caplog.text.count(f"the status {status}"), "s3cret" in caplog.text) == (1, False)


def test_a_receiver_that_hangs_holds_up_nothing_else(paint):
    with receivers.webhook() as hook:
        hook.may_answer.clear()
        send = f'[send]\nwebhook = "{hook.url}"\nevents = ["cross", "end"]'
        with sites.watching(paint.client, GATE + send, out="a.jsonl") as run:
            until(lambda: run.kinds() == KINDS and Path("a.jsonl").read_text().count("\n") == 5)
            assert not hook.events
            hook.may_answer.set()
            run.done.result(60)
    assert kinds(hook.events) == ["cross", "end"]


def test_no_event_is_lost_to_sigkill(paint):
    port, hook_port = videos.free_port(), videos.free_port()
    sites.write(
        GATE + sites.live("live", port) + f'[send]\nwebhook = "http://127.0.0.1:{hook_port}"'
    )
    command = [sys.executable, "-m", "closeup", "watch", "site.toml", "--json"]
    with subprocess.Popen(
        [*command, "--url", paint.server.grpc_url], stdout=subprocess.PIPE
    ) as process:
        try:
            printed = [json.loads(process.stdout.readline()) for _ in range(6)]
        finally:
            process.kill()
    send = f'[send]\nwebhook = "http://127.0.0.1:{hook_port}"'
    # A run without that receiver leaves its events where they are.
    list(paint.client.watch(sites.write()))
    with receivers.webhook(port=hook_port) as hook:
        list(paint.client.watch(sites.write(GATE + send)))
    assert (hook.events[:6], kinds(hook.events[6:])) == (printed, KINDS)


def test_a_webhook_s_certificate_is_verified(paint, caplog):
    (authority := trustme.CA()).cert_pem.write_to_path("ca.pem")
    with receivers.webhook(tls=tls_context(authority.issue_cert("127.0.0.1"))) as hook:
        send = f'[send]\nwebhook = "{hook.url}/s3cret"\nevents = "start"\n'
        with sites.watching(paint.client, GATE + send):
            until(lambda: "its certificate is not trusted" in caplog.text)
        assert not hook.tries
        list(paint.client.watch(sites.write(GATE + send + 'ca_file = "ca.pem"')))
    assert (kinds(hook.events), "s3cret" in caplog.text) == (["start"] * 2, False)


def test_events_outlast_a_broker_that_is_down(paint, tmp_path, caplog):
    port, keeps = videos.free_port(), ["persistence true", f"persistence_location {tmp_path}/"]
    text = GATE.replace("cameras.gate", 'cameras."a/+#\\u0000é"')
    text += f'[send]\nmqtt = "mqtt://127.0.0.1:{port}/home/cameras"'
    with receivers.mosquitto(tmp_path, port, *keeps), receivers.subscriber(port):
        pass
    with sites.watching(paint.client, text) as run:
        until(lambda: len(run.events) == 5 and "Connection refused" in caplog.text)
        with receivers.mosquitto(tmp_path, port, *keeps), receivers.subscriber(port) as messages:
            run.done.result(60)
            until(lambda: len(messages) == 5)
    assert messages == [(f"home/cameras/a%2F%2B%23%00é/{x.event}", x.to_dict()) for x in run.events]


def test_a_broker_s_certificate_password_and_refusal(paint, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("closeup.watch.running._SECONDS_FOR_RECEIVERS", 0)
    port, secure = videos.free_port(), videos.free_port()
    (authority := trustme.CA()).cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("own.pem")
    subprocess.run(
        [tools.find("mosquitto_passwd"), "-c", "-b", "users", "me", "s3/c#ret"], check=True
    )
    Path("rights").write_text("topic read #\nuser me\ntopic write allowed/#\n")
    settings = [f"listener {secure} 127.0.0.1", "certfile own.pem", "keyfile own.pem"]
    settings += ["password_file users", "acl_file rights"]

    def site(password, prefix, trusted):
        monkeypatch.setenv("PASSWORD", password)
        url = f"mqtts://me:${{PASSWORD}}@127.0.0.1:{secure}/{prefix}"
        return GATE + f'[send]\nevents = "start"\nmqtt = "{url}"\n' + 'ca_file = "ca.pem"' * trusted

    with receivers.mosquitto(tmp_path, port, *settings), receivers.subscriber(port) as messages:
        for case in [
            ("s3/c#ret", "allowed", False, "not trusted"),
            ("wrong", "allowed", True, "Not authorized"),
            ("s3/c#ret", "other", True, "Not authorized"),
        ]:
            caplog.clear()
            with sites.watching(paint.client, site(*case[:3])) as run:
                until(lambda cause=case[3]: cause in caplog.text and "start" in run.kinds())
            assert "s3" not in caplog.text.replace(str(tmp_path), "")
        assert not messages
        list(paint.client.watch(sites.write(site("s3/c#ret", "allowed", True))))
        until(lambda: len(messages) == 4)
    assert {topic for topic, _ in messages} == {"allowed/gate/start"}


def test_a_line_that_was_cut_spoils_no_other(paint):
    Path("a.jsonl").write_text('{"format": 1, "id')
    list(paint.client.watch(sites.write(), out="a.jsonl"))
    _, *lines = Path("a.jsonl").read_text().splitlines(keepends=True)
    Path("b.jsonl").write_text("".join(lines))
    assert kinds(rows("b.jsonl")) == KINDS


def event(kind, time):
    return Event(event=kind, camera="gate", time=time, at=datetime.now(UTC))


def test_a_full_outbox_gives_up_its_oldest_events_and_its_alerts_last(caplog):
    with closing(Outbox(Path("outbox"), {"webhook": ["start", "alert"]}, limit=3)) as outbox:
        outbox.add([event("start", 0), event("alert", 1), *(event("start", n) for n in (2, 3, 4))])
        times = []
        while waiting := outbox.first("webhook", 0):
            times.append(waiting[1].time)
            outbox.remove("webhook", waiting[0])
    assert (times, outbox.discarded["webhook"]) == ([1, 3, 4], 2)
    assert caplog.text.count("the oldest are discarded") == 1


# Keep this as it is: later releases must open it.
FORMAT_1 = """
    CREATE TABLE waiting (
        number INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT, is_alert INTEGER, event TEXT
    );
    CREATE TABLE cameras_down (camera TEXT PRIMARY KEY);
    INSERT INTO waiting VALUES (7, 'broker', 0, '{"format": 1, "id": "5f", "event": "camera_up",
        "camera": "gate", "time": 1.5, "at": "2026-12-29T20:15:38.120Z", "later": true}');
    INSERT INTO cameras_down VALUES ('yard');
    PRAGMA application_id = 1131179891;
    PRAGMA user_version = 1;
"""


def stored(script):
    with closing(sqlite3.connect("outbox")) as database:
        database.executescript(script)
    return Path("outbox")


def test_an_outbox_of_format_1_opens():
    with closing(Outbox(stored(FORMAT_1), {"broker": []}, 9)) as outbox:
        document = outbox.first("broker", 0)[1].to_dict()
        assert (outbox.cameras_down, outbox.unsent) == ({"yard"}, {"broker": 1})
    assert document == json.loads(FORMAT_1.split("'")[3])


@pytest.mark.parametrize(
    ("script", "message"),
    [(FORMAT_1 + "PRAGMA user_version = 2", "a newer Closeup"), ("CREATE TABLE a (b)", "another")],
)
def test_another_database_is_left_alone(script, message):
    before = stored(script).read_bytes()
    with pytest.raises(CloseupError, match=message):
        Outbox(Path("outbox"), {}, 9)
    assert Path("outbox").read_bytes() == before
