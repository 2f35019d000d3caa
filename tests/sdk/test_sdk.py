"""The SDK's inputs and results, without a server."""

import copy
import dataclasses
import io
import json
import os
import pickle
import pkgutil
import sys
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import closeup
from closeup import Client, CloseupError, InvalidRequestError, Result, _images, _results
from closeup._transport import retries as _retries
from support import photos

DOCUMENT = {
    "format": 1,
    "build": "0a1b2c3d",
    "width": 400,
    "height": 300,
    "truncated": False,
    "objects": [
        {
            "box": [40.5, 100.0, 200.2, 250.0],
            "label": "dog",
            "class_id": 16,
            "score": 0.9,
            "classifications": {"breed": [{"label": "pug", "class_id": 3, "score": 0.5}]},
        },
        {
            "box": [300.0, 0.0, 400.0, 20.0],
            "label": "cat",
            "class_id": 15,
            "score": 0.4,
            "classifications": {},
            "skipped": {"breed": "too_small"},
        },
    ],
}
RESULT = Result.from_dict(DOCUMENT)
NOTHING = Result.from_dict({**DOCUMENT, "objects": []})
FRAME = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)


def test_the_public_names():
    public = {name for name in vars(closeup) if not name.startswith("_")}
    jobs = {each.name for each in pkgutil.iter_modules(closeup.__path__) if each.ispkg}
    assert public - jobs == set(closeup.__all__)


@given(
    st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 1, 3, 4])),
    st.sampled_from([1, -1, 2]),
    st.booleans(),
)
def test_an_array_travels_without_loss(shape, step, rgb):
    height, width, channels = shape
    whole = np.dstack([FRAME, FRAME])[:height, :width]
    array = (whole[..., :channels] if channels else whole[..., 0])[::step, ::step]
    expected = np.dstack([array] * 3) if channels < 2 else array[..., :3]
    expected = expected if rgb else expected[..., ::-1]

    decoded = Image.open(io.BytesIO(_images.file_of(array, rgb)))
    np.testing.assert_array_equal(np.asarray(decoded), expected)
    np.testing.assert_array_equal(_images.rgb_pixels(array, rgb), expected)


def test_an_array_too_large_for_a_bitmap_is_still_lossless(monkeypatch):
    monkeypatch.setattr(_images, "_MOST_BITMAP_BYTES", 99)
    file = _images.file_of(FRAME)
    assert file.startswith(b"\x89PNG")
    np.testing.assert_array_equal(cv2.imdecode(np.frombuffer(file, np.uint8), 1), FRAME)


@pytest.mark.parametrize(
    ("image", "kind", "message"),
    [
        (FRAME / 255, InvalidRequestError, r"float64.*\(image \* 255\)"),
        (FRAME.astype(np.uint16), ValueError, ">> 8"),
        (FRAME.transpose(2, 0, 1), ValueError, r"transpose\(1, 2, 0\)"),
        (FRAME[None], ValueError, r"image\[0\]"),
        (FRAME[5:5], ValueError, "empty"),
        (FRAME.ravel(), ValueError, "tobytes"),
        (None, TypeError, "cv2.imread"),
        (io.StringIO("text"), TypeError, "opened with 'rb'"),
    ],
    ids=["float", "16 bits", "channels first", "batch", "empty", "flat", "None", "text file"],
)
def test_an_unusable_image_says_how_to_convert_it(closed_port, image, kind, message):
    with Client(f"127.0.0.1:{closed_port}") as client:
        with pytest.raises(kind, match=message):
            client.predict(image)
        with pytest.raises(kind, match=message):
            client.classify([FRAME, image])


@pytest.mark.parametrize("one", ["dog.jpg", FRAME, Image.new("L", (3, 3))], ids=type)
def test_one_image_is_not_taken_for_a_list(closed_port, one):
    with Client(f"127.0.0.1:{closed_port}") as client:
        for method in (client.classify, client.predict_many):
            with pytest.raises(TypeError, match=r"\[image\]"):
                method(one)


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("ftp://localhost", {}, "not an address"),
        ("grpc://localhost/prefix", {}, "only http"),
        ("http://localhost:8000/v2/models/closeup", {}, "must end before"),
        ("https://me:secret@localhost", {}, "in a header"),
        ("http://localhost", {"headers": {"Key": "secret\r\nHost: b"}}, "one line"),
        ("grpc://localhost", {"ca_file": "ca.pem"}, "grpcs://"),
        ("grpc://localhost", {"headers": {"x-bin": "a"}}, "belongs to the protocol"),
        ("https://localhost", {"ca_file": photos.REAL / "chelsea.png"}, "not a PEM file"),
        ("grpc://localhost", {"timeout": 0}, "above 0"),
    ],
)
def test_settings_that_cannot_work(url, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        Client(url, **options)
    assert "secret" not in str(caught.value)


def test_only_an_unused_client_can_be_taken_through_a_fork(closed_port, monkeypatch):
    with Client(f"http://127.0.0.1:{closed_port}", retries=0) as client:
        monkeypatch.setattr(os, "getpid", lambda: 1)
        with pytest.raises(CloseupError, match="No HTTP server"):
            client.describe()
        with monkeypatch.context() as patch:
            patch.setattr(os, "getpid", lambda: 2)
            with pytest.raises(CloseupError, match="fork"):
                client.describe()


def test_the_pauses_grow_and_differ():
    pauses = [[_retries.back_off(attempt) for _ in range(20)] for attempt in (0, 2, 9999)]
    assert max(pauses[0]) < min(pauses[1]) <= max(pauses[1]) < min(pauses[2]) <= max(pauses[2]) <= 6
    assert len(set(pauses[0])) == 20


def test_a_result_survives_the_round_trip_and_a_newer_server():
    newer = copy.deepcopy(DOCUMENT)
    for entry in (newer, newer["objects"][0], newer["objects"][0]["classifications"]["breed"][0]):
        entry["later"] = {}
    assert Result.from_dict(newer) == pickle.loads(pickle.dumps(RESULT)) == RESULT
    assert json.loads(json.dumps(RESULT.to_dict())) == DOCUMENT
    assert pickle.loads(pickle.dumps(Result.from_dict(newer))).to_dict() == newer
    with pytest.raises(dataclasses.FrozenInstanceError):
        RESULT.objects[0].score = 1


def test_the_views_and_the_text():
    np.testing.assert_allclose(RESULT.xyxy, [each["box"] for each in DOCUMENT["objects"]])
    assert (list(RESULT.class_ids), list(RESULT.scores)) == ([16, 15], pytest.approx([0.9, 0.4]))
    assert (NOTHING.xyxy.shape, NOTHING.class_ids.dtype) == ((0, 4), np.int64)
    assert str(RESULT.objects[0]) == "dog 0.90 at (40, 100, 200, 250); breed: pug 0.50"
    assert str(RESULT).splitlines()[0::3] == [
        "400x300  2 objects",
        "  cat     0.40    300    0  400   20  (too small)",
    ]


def test_crops_are_views_or_pictures():
    dog, _ = RESULT.crops(FRAME)
    assert np.shares_memory(dog, FRAME)
    np.testing.assert_array_equal(dog, FRAME[100:250, 40:201])
    np.testing.assert_array_equal(RESULT.crops(Image.fromarray(FRAME))[0], dog)
    with pytest.raises(ValueError, match=r"\(400, 300\), not \(200, 150\)"):
        RESULT.crops(FRAME[::2, ::2])
    with pytest.raises(ValueError, match="Pass the image"):
        RESULT.crops()


def test_drawing_keeps_the_kind_and_the_channel_order_and_spares_the_original():
    original, picture = FRAME.copy(), Image.fromarray(FRAME[..., ::-1])
    drawn = RESULT.draw(FRAME)
    np.testing.assert_array_equal(drawn[..., ::-1], RESULT.draw(picture))
    np.testing.assert_array_equal(drawn[..., ::-1], RESULT.draw(FRAME[..., ::-1], rgb=True))
    np.testing.assert_array_equal(np.asarray(picture)[..., ::-1], original)
    np.testing.assert_array_equal(NOTHING.draw(FRAME), original)
    assert (drawn != FRAME).any()


@pytest.mark.parametrize("size_wh", [(100, 75), (400, 300), (4000, 3000), (4000, 100)])
def test_labels_are_legible_at_any_size(size_wh):
    dog = dataclasses.replace(RESULT, objects=RESULT.objects[:1])
    ink = np.asarray(dog.draw(Image.new("RGB", size_wh, "white"))).max(axis=2) < 100
    rows, columns = np.flatnonzero(ink.any(axis=1)), np.flatnonzero(ink.any(axis=0))
    assert len(rows) >= max(9, size_wh[1] / 50)
    assert 0 < rows[0] < rows[-1] < size_wh[1] - 1
    assert 0 < columns[0] < columns[-1] < size_wh[0] - 1


def test_the_user_s_font():
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSerif.ttf")
    assert (RESULT.draw(FRAME, font=font) != RESULT.draw(FRAME)).any()
    with pytest.raises(CloseupError, match="font"):
        RESULT.draw(FRAME, font=__file__)


def test_jupyter_gets_a_picture_and_a_script_keeps_no_pixels(tmp_path, monkeypatch):
    def shown(source, file):
        result = Result.from_dict(DOCUMENT)
        _results.remember(result, source, file)
        assert result == RESULT
        return result._repr_jpeg_()

    (path := tmp_path / "a.png").write_bytes(file := photos.painted((400, 300)))
    assert Image.open(io.BytesIO(shown(path, file))).size == (400, 300)
    assert shown(FRAME, file) is None
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    assert shown(FRAME, file) == shown(path, file)


def test_supervision():
    detections = RESULT.to_supervision()
    (dog,) = detections[detections.confidence > 0.5].data["breed.label"]
    assert (dog, list(detections["class_name"])) == ("pug", ["dog", "cat"])
    assert len(supervision.Detections.merge([detections, NOTHING.to_supervision()])) == 2
    assert (supervision.LabelAnnotator().annotate(FRAME.copy(), detections) != FRAME).any()
