"""The routes of `closeup web`, in front of a real Triton. Each answer is held to the schema."""

import base64
import http.client
import io
import select
import socket
import tempfile
import threading
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import jsonschema
import numpy as np
import openapi_spec_validator
import pytest
import requests
from PIL import Image

from closeup import Result
from closeup.web import WebServer, schema, uploads
from closeup_runtime.contract.parameters import FOR_A_PHOTO
from support import photos
from support.checks import assert_same, until
from support.web import in_front_of

PHOTO = photos.painted((640, 640), red=(64, 64, 128, 128), blue=(320, 320, 384, 384))
SCHEMA = schema.document()
FRIEND = "http://app.example:5173"
MIB = 2**20


@pytest.fixture(scope="module")
def web(paint):
    with in_front_of(paint.server.grpc_url, [FRIEND], file_mib=2) as url:
        yield url


def call(web, path, **options):
    ((method, operation),) = SCHEMA["paths"][urlsplit(path).path].items()
    response = requests.request(method, web + path, timeout=120, **options)
    content = operation["responses"][str(response.status_code)]["content"]
    described = content[response.headers["content-type"]]["schema"]
    if "$ref" in described:
        jsonschema.validate(response.json(), {**described, "components": SCHEMA["components"]})
    return response


def refusal(response):
    return response.status_code, response.json()["code"]


def started(web, length, body=b""):
    connection = http.client.HTTPConnection(urlsplit(web).netloc, timeout=120)
    connection.request("POST", "/predict", body, {"Content-Length": str(length)})
    return closing(connection)


def test_the_schema_is_valid_and_has_every_parameter_and_key(web):
    served = requests.get(f"{web}/openapi.json", timeout=60).json()
    openapi_spec_validator.validate(served)
    assert served == SCHEMA
    names = [each["name"] for each in served["paths"]["/predict"]["post"]["parameters"]]
    assert names == [each.name for each in FOR_A_PHOTO]

    schemas = served["components"]["schemas"]
    result, cascade = call(web, "/predict", data=PHOTO).json(), call(web, "/describe").json()
    assert set(result) == set(schemas["Result"]["properties"])
    assert set(cascade) == set(schemas["Cascade"]["properties"])
    assert set(cascade["classifiers"]["red"]) == set(schemas["Classifier"]["properties"])


@pytest.mark.parametrize(
    "options",
    [
        {"data": PHOTO},
        {"data": PHOTO, "headers": {"Content-Type": "image/png"}},
        {"data": PHOTO, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"data": iter([PHOTO[:99], PHOTO[99:]])},
        {"data": b"data:image/png;base64," + base64.b64encode(PHOTO)},
        {"files": {"image": ('<b>"猫".png', PHOTO)}},
        {"files": {"image": (None, PHOTO)}},
    ],
    ids=["bare", "typed", "curl's type", "chunked", "data URL", "form", "form without a name"],
)
def test_every_way_to_send_gives_the_sdk_s_result(web, paint, options):
    result = Result.from_dict(call(web, "/predict", **options).json())
    assert len(result.objects) == 2
    assert_same(result, paint.predict(PHOTO))


def test_parameters(web):
    def objects(query):
        return call(web, f"/predict?{query}", data=PHOTO).json()["objects"]

    first, second = (each["label"] for each in objects(""))
    assert [each["label"] for each in objects(f"classes={second}")] == [second]
    assert len(objects(f"classes={first}&classes={second}")) == 2
    assert len(objects(f'classes=["{first}","{second}"]')) == 2
    (found,) = objects("boxes=[[0,0,99,99]]&classifiers=red&red.top_k=3")
    assert {name: len(x) for name, x in found["classifications"].items()} == {"red": 3}


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("image/jpeg", "image/jpeg"),
        ("Image/*, */*", "image/jpeg"),
        ("application/json; q=0.5, image/jpeg", "image/jpeg"),
        ("image/jpeg;q=0", "application/json"),
        ("image/jpeg, application/json", "application/json"),
        ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", "application/json"),
        (None, "application/json"),
    ],
)
def test_accept_chooses_the_answer_s_type(web, accept, kind):
    response = call(web, "/predict", data=photos.painted((8, 8)), headers={"Accept": accept})
    assert (response.status_code, response.headers["content-type"]) == (200, kind)


def test_the_photo_comes_back_upright_with_the_boxes_that_were_asked_for(web):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = photos.canvas((640, 480), red=(64, 64, 192, 160), blue=(384, 256, 512, 352))
    file = photos.encode(upright.rotate(90, expand=True), "TIFF", exif=exif)
    (blue,) = call(web, "/predict?classes=blue", data=file).json()["objects"]
    accept = {"Accept": "image/jpeg"}
    drawn = call(web, "/predict?classes=blue", data=file, headers=accept).content
    changed = np.abs(np.asarray(Image.open(io.BytesIO(drawn)), int) - upright).mean(axis=2) > 40
    x1, y1, x2, y2 = map(round, blue["box"])
    assert changed[y1:y2, [x1 - 1, x2]].all()
    assert changed[40:170, 40:200].mean() < 0.005
    assert refusal(call(web, "/predict", data=b"", headers=accept)) == (400, "image_empty")


@pytest.mark.parametrize("route", ["/predict", "/preview"])
def test_a_guessed_parameter_is_refused_with_the_way_to_draw(web, route):
    response = call(web, f"{route}?draw=true", data=PHOTO)
    assert refusal(response) == (400, "parameter_unknown")
    assert "Accept: image/jpeg" in response.json()["message"]


@pytest.mark.parametrize(
    ("query", "options", "code", "words"),
    [
        ("", {"data": b""}, "image_empty", "no bytes"),
        ("", {"data": photos.cut_short()}, "image_truncated", ""),
        ("", {"data": str(photos.REAL / "chelsea.png")}, "image_unrecognised", "a path"),
        ("", {"json": {"image": "x"}}, "image_unrecognised", "JSON"),
        ("", {"files": {"file": PHOTO}}, "form_invalid", "'image'"),
        ("", {"files": {"image": PHOTO}, "data": {"top_k": 2}}, "form_invalid", "query"),
        ("", {"files": [("image", PHOTO)] * 2}, "form_invalid", "several"),
        ("min_score=2", {"data": PHOTO}, "parameter_invalid", "min_score"),
        ("top_k=1&top_k=2", {"data": PHOTO}, "parameter_invalid", "twice"),
        ("minscore=0.5", {"data": PHOTO}, "parameter_unknown", "min_score"),
        ("rgb=1", {"data": PHOTO}, "parameter_unknown", "rgb"),
        ("describe=true", {"data": PHOTO}, "parameter_unknown", "describe"),
        ("triton_x.top_k=1", {"data": PHOTO}, "parameter_unknown", "triton_x"),
        ("%ff.top_k=1", {"data": PHOTO}, "parameter_unknown", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(web, query, options, code, words):
    response = call(web, f"/predict?{query}", **options)
    assert refusal(response) == (400, code)
    assert words in response.json()["message"]
    assert not response.json()["message"].startswith(code)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("multipart/form-data", PHOTO),
        ("multipart/form-data; boundary=x", PHOTO),
        ("multipart/form-data; boundary=" + "x" * 999, PHOTO),
        (
            "multipart/form-data; boundary=x",
            b'--x\r\nContent-Disposition: a; name="image"\r\n\r\n.',
        ),
    ],
    ids=["no boundary", "no form", "long boundary", "cut short"],
)
def test_a_broken_form(web, kind, body):
    response = call(web, "/predict", data=body, headers={"Content-Type": kind})
    assert refusal(response) == (400, "form_invalid")


def test_a_url_is_not_fetched(web):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/a.jpg"
        response = call(web, "/predict", files={"image": (None, url)})
        assert refusal(response) == (400, "image_unrecognised")
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


def test_wrong_routes_answer_in_json(web):
    response = requests.get(f"{web}/predict", timeout=60)
    assert (*refusal(response), response.headers["allow"]) == (405, "method_not_allowed", "POST")
    assert refusal(requests.get(f"{web}/page/%2e%2e/app.py", timeout=60)) == (404, "not_found")


def test_the_limit_is_on_the_file_and_no_upload_touches_the_disk(web, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    largest = PHOTO.ljust(2 * MIB, b"\0")
    assert call(web, "/predict", data=largest).ok
    assert call(web, "/predict", files={"image": largest}).ok
    for options in (
        {"data": largest + b"\0"},
        {"data": iter([largest, b"\0"])},
        {"files": {"image": largest + b"\0"}},
    ):
        assert refusal(call(web, "/predict", **options)) == (413, "file_too_large")


def test_the_server_s_lower_limit_is_the_one_that_is_named(paint):
    with in_front_of(paint.server.grpc_url, file_mib=100) as web, started(web, 101 * MIB) as large:
        assert b"may have 64 MiB" in large.getresponse().read()
        assert call(web, "/describe").json()["file_mib"] == 64


def test_a_declared_length_is_refused_before_its_body(web):
    with started(web, 10**12) as connection:
        assert connection.getresponse().status == 413


def test_uploads_together_have_a_limit_and_give_their_room_back(web):
    with ExitStack() as stack:
        unfinished = [
            stack.enter_context(started(web, 2 * MIB, bytes(2 * MIB - 1))) for _ in range(9)
        ]
        (answered, *_), _, _ = select.select([each.sock for each in unfinished], [], [], 50)
        assert answered.recv(12) == b"HTTP/1.1 503"
    for _ in range(9):
        until(lambda: call(web, "/predict", data=PHOTO.ljust(2 * MIB, b"\0")).ok)


def test_stalled_uploads_lock_nobody_out(web):
    with ExitStack() as stack:
        stalled = [stack.enter_context(started(web, 2 * MIB, bytes(2 * MIB - 1))) for _ in range(8)]

        def is_one_sent_away():
            assert call(web, "/predict", data=PHOTO.ljust(MIB // 2, b"\0")).ok
            return select.select([each.sock for each in stalled], [], [], 0.1)[0]

        until(is_one_sent_away)


def test_a_stalled_upload_ends(web, monkeypatch):
    monkeypatch.setattr(uploads, "_SILENT_SECONDS", 0.05)
    with started(web, 100, b"half") as connection:
        assert connection.getresponse().status == 408


def test_the_work_is_dropped_when_the_caller_leaves(web, paint):
    decoded = paint.counts("preprocess")[0]
    cancelled = paint.settled("closeup_requests_total", outcome="cancelled")
    with paint.holding():
        # These fill the front door, so that the next one waits in its queue.
        others = [paint.send(PHOTO) for _ in range(12)]
        until(lambda: paint.metric("closeup_requests_in_flight") == 12)
        with started(web, len(PHOTO), PHOTO):
            until(lambda: paint.metric("closeup_requests_in_flight") == 13)
        until(lambda: paint.metric("closeup_requests_total", outcome="cancelled") > cancelled)
    assert all(isinstance(each.result(), Result) for each in others)
    assert paint.counts("preprocess")[0] == decoded + 12


def test_the_server_s_own_unavailability_is_passed_on(web, paint):
    assert call(web, "/health").json() == {"status": "ready"}
    with paint.draining():
        until(lambda: call(web, "/health").status_code == 503)
        response = call(web, "/predict", data=PHOTO)
    assert (*refusal(response), response.headers["retry-after"]) == (503, "shutting_down", "1")
    until(lambda: call(web, "/health").ok)


def test_the_job_serves_until_it_is_told_to_stop(paint):
    stop, answers = threading.Event(), []

    def ask(url):
        try:
            answers.append(call(url, "/predict", data=PHOTO).json())
        finally:
            stop.set()

    def on_ready(url):
        threading.Thread(target=ask, args=[url]).start()

    WebServer(port=0).run(paint.client, on_ready=on_ready, stop=stop)
    assert len(answers[0]["objects"]) == 2


def test_without_a_server(closed_port):
    with in_front_of(f"grpc://127.0.0.1:{closed_port}") as alone:
        for path, body in (("/predict", PHOTO), ("/describe", None), ("/health", None)):
            assert refusal(call(alone, path, data=body)) == (503, "server_unavailable")
        assert "<title>Closeup" in requests.get(alone, timeout=60).text


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "localhost:1234"}, None),
        ({"Host": "[::1]:8080", "Origin": "http://[::1]:8080"}, None),
        ({"Host": "APP.example"}, None),
        ({"Origin": FRIEND}, None),
        ({"Host": "other.example", "Origin": "http://other.example"}, "host_refused"),
        ({"Host": "127.0.0.1.other.example"}, "host_refused"),
        ({"Host": "192.0.2.1"}, "host_refused"),
        ({"Host": "["}, "host_refused"),
        ({"Origin": "http://other.example"}, "origin_refused"),
        ({"Origin": "http://127.0.0.1:1"}, "origin_refused"),
        ({"Origin": "http://app.example"}, "origin_refused"),
        ({"Origin": "null"}, "origin_refused"),
    ],
    ids=str,
)
def test_hosts_and_origins(web, headers, code):
    response = call(web, "/predict", data=PHOTO, headers=headers)
    assert (response.status_code, response.json().get("code")) == (403 if code else 200, code)


def test_an_allowed_origin_can_read_answers_and_errors(web):
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    preflight = requests.options(f"{web}/predict", headers={"Origin": FRIEND, **asking}, timeout=60)
    assert preflight.ok
    answers = [call(web, "/predict", data=x, headers={"Origin": FRIEND}) for x in (PHOTO, b"")]
    assert {x.headers["access-control-allow-origin"] for x in (preflight, *answers)} == {FRIEND}


def test_a_shared_server_takes_any_address_and_still_no_foreign_name(paint):
    with in_front_of(paint.server.grpc_url, ["*"], is_shared=True) as shared:
        headers = {"Host": "192.0.2.1:8080", "Origin": "null"}
        assert (
            call(shared, "/health", headers=headers).headers["access-control-allow-origin"] == "*"
        )
        assert call(shared, "/health", headers={"Host": "other.example"}).status_code == 403


def test_the_log_names_a_refused_origin_once_and_stays_bounded(paint, caplog):
    origins = ["null", "null", *(f"http://{number}.example" for number in range(60))]
    with in_front_of(paint.server.grpc_url) as web, requests.Session() as session:
        for origin in origins:
            assert session.get(f"{web}/health", headers={"Origin": origin}).status_code == 403
    assert len(caplog.messages) == 50
    assert caplog.messages[0].endswith("--allow-origin '*'")
    assert caplog.messages[1].endswith("--allow-origin http://0.example")


@pytest.mark.parametrize(
    ("kind", "mode", "alpha", "header"),
    [
        *((kind, "RGBA", 0, "dropped") for kind in ("PNG", "WEBP", "TIFF")),
        ("PNG", "LA", 254, "dropped"),
        ("GIF", "RGBA", 0, "dropped"),
        ("PNG", "RGBA", 255, None),
        ("JPEG", "RGB", 0, None),
    ],
)
def test_a_preview_says_when_it_drops_transparency(web, kind, mode, alpha, header):
    picture = Image.new("RGBA", (16, 16), "red")
    picture.putpixel((3, 3), (0, 0, 255, alpha))
    response = call(web, "/preview", data=photos.encode(picture.convert(mode), kind))
    assert (response.status_code, response.headers.get("closeup-transparency")) == (200, header)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_preview_is_upright_and_bounded(web):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = photos.encode(photos.canvas((120, 80), red=(0, 0, 40, 40)), "TIFF", exif=exif)
    shown = Image.open(io.BytesIO(call(web, "/preview", data=file).content))
    assert shown.size == (80, 120)
    assert np.abs(np.asarray(shown, int) - photos.upright(file)).mean() < 3

    long = call(web, "/preview", data=photos.painted((8192, 8)))
    assert Image.open(io.BytesIO(long.content)).size == (4096, 4)
    whole = call(web, "/preview?full_size=true", data=photos.painted((8192, 8)))
    assert Image.open(io.BytesIO(whole.content)).size == (8192, 8)
    assert refusal(call(web, "/preview?full_size=2", data=PHOTO)) == (400, "parameter_invalid")
    for file, code in (
        (photos.declaring(12_000, 12_000), "image_too_large"),
        (photos.cut_short(), "image_truncated"),
        (photos.encode(photos.canvas((8, 8)), "EPS"), "image_unrecognised"),
    ):
        assert refusal(call(web, "/preview", data=file)) == (400, code)
