"""One suite for Client and AsyncClient, over gRPC and HTTP."""

import asyncio
import gc
import io
import itertools
import sqlite3
import threading
import tracemalloc
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from PIL import Image

from closeup import (
    AsyncClient,
    CloseupError,
    InvalidRequestError,
    Result,
    ServerError,
    UnavailableError,
)
from support import clients, photos, proxy
from support.checks import assert_same, top_class, until

PICTURE = photos.canvas((201, 150), red=(10, 20, 110, 90), blue=(120, 100, 190, 140))
PHOTO = photos.encode(PICTURE)
BGR = np.asarray(PICTURE)[..., ::-1].copy()
NOISE = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)


@pytest.fixture(params=["sync-grpc", "sync-http", "async-grpc", "async-http"])
def connect(request):
    kind, protocol = request.param.split("-")

    def connect(server, **options):
        url = (
            f"{protocol}://{server}"
            if isinstance(server, str)
            else getattr(server, f"{protocol}_url")
        )
        return stack.enter_context(clients.connected(kind, url, **options))

    connect.protocol = protocol
    with ExitStack() as stack:
        yield connect


@pytest.fixture
def client(connect, paint):
    return connect(paint.server)


@pytest.fixture(scope="module")
def behind_tls(paint, tmp_path_factory):
    with proxy.nginx(tmp_path_factory.mktemp("nginx"), [paint.server], mutual=True) as running:
        yield running


def test_every_kind_of_input_gives_the_same_result(client, paint, tmp_path):
    (path := tmp_path / "a photo.png").write_bytes(PHOTO)
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = Image.open(io.BytesIO(photos.encode(PICTURE.rotate(90, expand=True), exif=exif)))
    sources = [
        *(path, str(path), PHOTO, bytearray(PHOTO), io.BytesIO(PHOTO)),
        *(PICTURE, PICTURE.convert("RGBA"), turned),
        *(BGR, np.asfortranarray(BGR), np.asarray(PICTURE)[..., ::-1]),
        cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    ]
    expected = paint.send(PHOTO).result()
    assert expected.labels == ["red", "blue"]
    for number, source in enumerate(sources):
        assert client.predict(source) == expected, number
    assert client.predict(np.asarray(PICTURE), rgb=True) == expected
    assert client.predict(BGR, jpeg_quality=90).labels == expected.labels


def test_unequal_crops_equal_the_same_pixels_alone(client):
    crops = [NOISE[5:96, 7:44] // 2, NOISE[100:164, 50:250], NOISE[200:201, 250:251]]
    assert not crops[1].flags.c_contiguous
    answers = client.classify(crops, classifier="red", top_k=3)

    assert answers == [client.classify([x.copy()], classifier="red", top_k=3)[0] for x in crops]
    reds = [cv2.resize(crop, (32, 48))[..., 2].mean() for crop in crops]
    assert [each[0].class_id for each in answers] == pytest.approx(reds, abs=1)
    assert (answers[2][0].label, len(answers[2])) == (f"level {NOISE[200, 250, 2]}", 3)
    assert client.classify([]) == []


def test_more_crops_than_a_request_keep_their_order(connect, paint, monkeypatch):
    monkeypatch.setattr("closeup._transport.calls._CROPS_IN_A_REQUEST", 16)
    crops = (np.full((1 + n % 5, 3), n, np.uint8) for n in range(40))
    answers = connect(paint.server).classify(crops, classifier="green")
    assert [each[0].class_id for each in answers] == list(range(40))


def test_the_caller_s_boxes_are_answered_in_order_without_the_detector(client, paint):
    boxes = [np.array([120, 100, 190, 140]), (np.float32(10), 20, 110, 90, "green"), [-9, 0, 0, 9]]
    before = paint.metric("nv_inference_count", model="closeup_detector")
    blue, red, outside = client.predict(BGR, boxes=boxes).objects

    assert [(x.label, x.class_id, x.score) for x in (blue, red)] == [("", -1, 1), ("green", 1, 1)]
    assert [top_class(each, "red") for each in (blue, red)] == [0, 255]
    assert (outside.box, outside.skipped["red"]) == ((0, 0, 0, 9), "too_small")
    assert client.predict(BGR, boxes=np.empty((0, 4))).objects == []
    assert paint.metric("nv_inference_count", model="closeup_detector") == before


def test_many_images_are_taken_lazily_and_fail_alone(client, tmp_path):
    taken, frame = [], np.zeros((40, 40, 3), np.uint8)

    def images():
        yield from (b"junk", tmp_path / "none.jpg", NOISE / 255, None)
        # One buffer, as a camera's library reuses it.
        for level in itertools.count(1):
            taken.append(level)
            frame[:] = level
            yield frame

    outcomes = client.predict_many(images(), concurrency=3, boxes=[[0, 0, 9, 9]])
    codes = [each.code for each in itertools.islice(outcomes, 4)]
    levels = [top_class(each.objects[0], "red") for each in itertools.islice(outcomes, 20)]
    outcomes.close()

    assert codes == ["image_unrecognised", "file_unreadable", "image_invalid", "image_invalid"]
    assert levels == list(range(1, 21))
    assert len(taken) <= 20 + 2


def test_a_source_that_fails_loses_no_answer(client):
    def images():
        yield from (PHOTO, "a\0b", PHOTO)
        raise EOFError

    kinds = []
    with pytest.raises(EOFError):
        kinds += map(type, client.predict_many(images()))
    assert kinds == [Result, InvalidRequestError, Result]


def test_an_asynchronous_source_may_wait_for_the_answer(paint):
    async def converse():
        answered = asyncio.Queue()

        async def images():
            for _ in range(3):
                yield PHOTO
                await answered.get()

        async with AsyncClient(paint.server.grpc_url) as client, asyncio.timeout(60):
            return [await answered.put(x) or x.width async for x in client.predict_many(images())]

    assert asyncio.run(converse()) == [PICTURE.width] * 3


def test_an_ordinary_source_may_wait_for_the_answer(client):
    answered = threading.Semaphore(0)

    def images():
        for _ in range(3):
            yield PHOTO
            assert answered.acquire(timeout=60), "the answer was held back"

    widths = [answered.release() or each.width for each in client.predict_many(images())]
    assert widths == [PICTURE.width] * 3


def test_a_source_may_read_from_sqlite(client):
    with closing(sqlite3.connect(":memory:")) as database:
        rows = database.execute("SELECT ? UNION ALL SELECT ?", [PHOTO, b"junk"])
        kinds = list(map(type, client.predict_many(row[0] for row in rows)))
    assert kinds == [Result, InvalidRequestError]


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_an_async_client_moves_on_to_another_event_loop(paint, protocol):
    client = AsyncClient(getattr(paint.server, f"{protocol}_url"))
    assert [asyncio.run(client.predict(PHOTO)).labels for _ in range(2)] == [["red", "blue"]] * 2
    asyncio.run(client.close())


def test_many_images_wait_longer_than_the_retries_last(client, paint, monkeypatch):
    def pause(attempt):
        if attempt == 9:
            draining.unlink(missing_ok=True)
        return 0

    monkeypatch.setattr("closeup._transport.retries.back_off", pause)
    with paint.draining() as draining:
        with pytest.raises(UnavailableError, match="shutting_down"):
            client.predict(PHOTO)
        assert [each.labels for each in client.predict_many([PHOTO] * 3)] == [["red", "blue"]] * 3


def test_many_images_leave_nothing_behind(client):
    def held_after(count):
        images = itertools.islice(itertools.cycle([bytes(200_000), BGR]), count)
        outcomes = list(client.predict_many(images, classifiers=[]))
        assert sum(isinstance(each, Result) for each in outcomes) == count / 2
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(2)
    tracemalloc.start()
    try:
        # The uploads come to 4 MB, and the outcomes are still held.
        assert held_after(30) < 500_000
    finally:
        tracemalloc.stop()


def test_one_client_is_shared(client, paint):
    files = [photos.painted((60 + n, 90), green=(5, 5, 20 + n, 50)) for n in range(16)]
    for file, result in zip(files, client.together(files), strict=True):
        assert_same(result, paint.send(file).result())


def test_closing_ends_the_calls_in_flight(client, paint):
    with paint.holding():
        error = client.close_during(
            PHOTO, lambda: until(lambda: paint.metric("closeup_requests_in_flight"))
        )
    assert (type(error), str(error)) == (CloseupError, "The client is closed.")
    with pytest.raises(CloseupError, match="closed"):
        client.predict(PHOTO)


def test_a_timeout_is_not_retried_and_the_server_drops_the_work(connect, paint):
    def dropped():
        return sum(
            paint.metric("closeup_requests_total", outcome=x) for x in ("cancelled", "timed_out")
        )

    client = connect(paint.server, timeout=0.5)
    client.wait_until_ready()
    with paint.holding():
        before = dropped()
        with pytest.raises(UnavailableError, match=r"within 0\.5 s"):
            client.predict(PHOTO)
        assert until(lambda: dropped() - before) == 1


def test_only_unavailable_is_retried(connect, paint, monkeypatch):
    pauses = []

    def pause(attempt):
        pauses.append(attempt)
        if attempt == 2:
            draining.unlink()
        return 0

    monkeypatch.setattr("closeup._transport.retries.back_off", pause)
    client = connect(paint.server)
    with pytest.raises(InvalidRequestError) as refused:
        client.predict(b"")
    assert not pauses
    with pytest.raises(ServerError, match="'other'"):
        connect(paint.server, model="other", retries=1).predict(PHOTO)
    # The one retry is for the model, which Triton also calls unknown while it loads.
    assert (refused.value.code, pauses) == ("image_empty", [0, 1])

    with paint.draining() as draining:
        with pytest.raises(UnavailableError) as unavailable:
            connect(paint.server, retries=0).predict(PHOTO)
        with pytest.raises(UnavailableError, match=r"not ready within 0\.1 s"):
            client.wait_until_ready(0.1)
        pauses.clear()
        assert len(client.predict(PHOTO).objects) == 2
    assert (unavailable.value.code, pauses) == ("shutting_down", [0, 1, 2])
    client.wait_until_ready()


def test_no_server_and_the_other_protocol_s_port(connect, paint, closed_port):
    other = paint.server.ports.http if connect.protocol == "grpc" else paint.server.ports.grpc
    for port in (closed_port, other):
        with pytest.raises(UnavailableError, match=r"(?i)closeup serve|socket|stream") as caught:
            connect(f"127.0.0.1:{port}", retries=0).predict(PHOTO)
        assert (type(caught.value), caught.value.code) == (UnavailableError, None)


def test_the_served_labels_and_classifiers(client):
    cascade = client.describe()
    assert (cascade.name, cascade.labels) == ("closeup", ["red", "green", "blue", "tile"])
    assert cascade.build == client.predict(PHOTO).build
    assert list(cascade.classifiers) == ["green", "red"]
    red = cascade.classifiers["red"]
    assert (red.labels[7], red.classes, red.top_k) == ("level 7", None, 1)
    with pytest.raises(InvalidRequestError, match="must name one of green, red"):
        client.classify([BGR])
    with pytest.raises(InvalidRequestError, match=r"use classify\(\)"):
        client.features([BGR], classifier="red")


def test_tls_a_header_and_a_prefix(connect, behind_tls, paint):
    options = behind_tls.options
    client = connect(behind_tls, **options)
    assert client.predict(PHOTO) == paint.send(PHOTO).result()
    assert len(client.classify([BGR], classifier="red")) == 1

    with pytest.raises(UnavailableError, match="TLS failed"):
        connect(behind_tls, **{**options, "ca_file": None}).predict(PHOTO)
    with pytest.raises(ServerError, match="401"):
        connect(behind_tls, **{**options, "headers": {}}).predict(PHOTO)
    with pytest.raises(UnavailableError, match="400"):
        connect(behind_tls, **{**options, "cert_file": None}).wait_until_ready(0.1)


def test_a_proxy_setting_does_not_catch_loopback(connect, paint, monkeypatch, closed_port):
    for variable in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{closed_port}")
    assert len(connect(paint.server).predict(PHOTO).objects) == 2
