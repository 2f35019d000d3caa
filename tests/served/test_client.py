"""Client.predict against the real server."""

import io
import json

import pytest

import closeup
from closeup import Client, InvalidRequestError, Result, ServerError, UnavailableError
from support import photos

PHOTO = photos.painted(
    (640, 480), red=(10, 20, 110, 220), green=(200, 300, 280, 400), blue=(300, 100, 400, 150)
)


def test_the_public_names():
    public = {name for name in vars(closeup) if not name.startswith("_")}
    assert public == set(closeup.__all__)


def test_a_path_bytes_and_a_file_agree(paint, tmp_path):
    path = tmp_path / "a photo.png"
    path.write_bytes(PHOTO)
    expected = paint.predict(PHOTO)
    assert len(expected.objects) == 3
    for source in (path, str(path), bytearray(PHOTO), io.BytesIO(PHOTO)):
        assert paint.predict(source) == expected
    assert Result.from_dict({**expected.to_dict(), "a_later_field": 1}) == expected


@pytest.mark.parametrize("image", [io.StringIO("text"), 7, None])
def test_other_inputs_say_what_is_taken(paint, image):
    with pytest.raises(TypeError, match="must be a path, the bytes"):
        paint.predict(image)


@pytest.mark.parametrize(
    ("parameters", "labels", "truncated"),
    [
        ({"min_score": 0.75}, ["red", "green"], False),
        ({"classes": "blue"}, ["blue"], False),
        ({"classes": ("BLUE", "red")}, ["red", "blue"], False),
        ({"classes": []}, [], False),
        ({"max_objects": 2}, ["red", "green"], True),
        ({"max_objects": 3}, ["red", "green", "blue"], False),
        ({"max_objects": 1, "classes": ["blue"]}, ["blue"], False),
    ],
    ids=str,
)
def test_choosing_objects(paint, parameters, labels, truncated):
    result = paint.predict(PHOTO, **parameters)
    assert ([each.label for each in result.objects], result.truncated) == (labels, truncated)


def test_min_score_can_go_below_the_configured_one(paint):
    faint = photos.canvas((640, 640))
    faint.paste((255, 250, 255), (32, 32, 64, 64))
    assert paint.predict(photos.encode(faint)).objects == []
    (found,) = paint.predict(photos.encode(faint), min_score=0.01).objects
    assert found.score == round(5 / 255, 4)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"top_k": 3}, {"green": [0, 1, 2], "red": [255, 254, 253]}),
        ({"top_k": 3, "red.top_k": 2}, {"green": [0, 1, 2], "red": [255, 254]}),
        ({"top_k": 9, "green.min_score": 0.1, "classifiers": "green"}, {"green": [0, 1]}),
        ({"red.min_score": 0.99}, {"green": [0], "red": []}),
        ({"classifiers": []}, {}),
    ],
    ids=str,
)
def test_choosing_classes(paint, parameters, expected):
    answers = paint.predict(PHOTO, **parameters).objects[0].classifications
    assert {x: [each.class_id for each in ranked] for x, ranked in answers.items()} == expected


def test_a_classifier_that_is_not_asked_for_does_not_run(paint):
    before = paint.counts("classifier_red")
    paint.predict(PHOTO, classifiers="green")
    assert not (paint.counts("classifier_red") - before).any()


def test_a_wrong_name_gets_the_nearest(paint):
    with pytest.raises(InvalidRequestError, match="did you mean 'green'") as caught:
        paint.predict(PHOTO, classes="gren")
    assert caught.value.code == "parameter_invalid"


def test_a_mistyped_keyword(paint):
    with pytest.raises(TypeError, match="unexpected keyword argument 'timeout'"):
        paint.predict(PHOTO, timeout=5)


def test_to_dict_is_the_server_s_document(paint):
    assert paint.predict(PHOTO).to_dict() == json.loads(
        paint.infer("closeup", "RESULT", IMAGE=PHOTO)[0]
    )


def test_no_server(closed_port):
    with Client(f"127.0.0.1:{closed_port}") as client:
        with pytest.raises(UnavailableError, match="closeup serve") as caught:
            client.predict(PHOTO)
    assert caught.value.code is None


def test_no_such_model(paint):
    with Client(paint.server.grpc_url, model="other") as client:
        with pytest.raises(ServerError, match="'other'"):
            client.predict(PHOTO)


def test_a_timeout(patient):
    # The patient batchers alone take longer than this.
    with Client(patient.server.grpc_url, timeout=0.2) as client:
        with pytest.raises(UnavailableError, match=r"within 0\.2 s"):
            client.predict(photos.painted((9, 9)))
    assert len(patient.predict(PHOTO).objects) == 3


def test_a_proxy_setting_does_not_catch_loopback(paint, monkeypatch, closed_port):
    for variable in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{closed_port}")
    with Client(paint.server.grpc_url) as client:
        assert len(client.predict(PHOTO).objects) == 3
