"""A bad upload gets INVALID_ARGUMENT with its cause, and fails alone."""

import json

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from closeup import InvalidRequestError, UnavailableError
from closeup_runtime.parameters import Options
from support import photos
from support.checks import assert_same, at_once

GOOD = photos.encode(photos.canvas((400, 300), red=(50, 60, 250, 200)), "JPEG")
GARBAGE = np.random.default_rng(0).bytes(5000)
# Pillow reads this file and DALI doesn't, so only the attempt alone can convict it.
REFUSED_BY_DALI_ONLY = photos.painted((64, 64))[:-2]


def declaring(width, height):
    file = bytearray(GOOD)
    size = file.index(b"\xff\xc0") + 5
    file[size : size + 4] = height.to_bytes(2) + width.to_bytes(2)
    return bytes(file)


BAD = {
    "empty": (b"", "image_empty"),
    "garbage": (GARBAGE, "image_unrecognised"),
    "a path": (b"/home/me/dog.jpg", "image_unrecognised"),
    "a web page": (b"<html>Sign in</html>", "image_unrecognised"),
    "gif": (photos.encode(photos.canvas((9, 9)), "GIF"), "image_unsupported"),
    "cut jpeg": (photos.cut_short(), "image_truncated"),
    "cut header": (GOOD[:100], "image_truncated"),
    "cut png": ((photos.REAL / "chelsea.png").read_bytes()[:50_000], "image_truncated"),
    "huffman": (photos.broken_huffman_table(), "image_corrupt"),
    "dali only": (REFUSED_BY_DALI_ONLY, "image_corrupt"),
    "absurd size": (declaring(30_000, 30_000), "image_too_large"),
}


@pytest.mark.parametrize("kind", BAD)
def test_the_error_names_the_cause(paint, kind):
    upload, code = BAD[kind]
    with pytest.raises(InvalidRequestError) as caught:
        paint.predict(upload)
    assert caught.value.code == code
    assert not any(leak in str(caught.value) for leak in ("Traceback", "/tmp", ".py", "\n"))


def test_without_the_front_door_garbage_fails_its_neighbour(patient):
    """The control for the next test: these two do land in one batch, and it does fail whole."""
    options = Options(0.3, {}, None, 9, {}).to_json()

    def send(file):
        encoded = np.frombuffer(file, np.uint8)
        return patient.infer("closeup_cascade", "RESULT", ENCODED=encoded, OPTIONS=options)

    assert len(json.loads(send(GOOD)[0])["objects"]) == 1
    assert [type(each) for each in at_once(send, [GOOD, GARBAGE])] == [InferenceServerException] * 2


@pytest.mark.parametrize(
    ("kind", "failures_in_dali"),
    # Garbage never reaches DALI. The next two fail once, with the neighbour. The last fails twice
    # with the neighbour, and once alone.
    [("garbage", 0), ("cut jpeg", 2), ("huffman", 2), ("dali only", 5)],
)
def test_a_bad_neighbour_fails_alone(paint, patient, kind, failures_in_dali):
    upload, code = BAD[kind]
    before = patient.counts("preprocess")
    good, bad = at_once(patient.predict, [GOOD, upload])

    assert_same(good, paint.predict(GOOD))
    assert (type(bad), bad.code) == (InvalidRequestError, code)
    assert (patient.counts("preprocess") - before)[2] == failures_in_dali


def test_no_good_photo_fails_in_a_stream_of_bad_ones(paint):
    expected = paint.predict(GOOD)
    uploads = [GOOD, photos.cut_short(), GOOD, REFUSED_BY_DALI_ONLY, photos.broken_huffman_table()]
    outcomes = at_once(paint.predict, uploads * 12)
    for upload, outcome in zip(uploads * 12, outcomes, strict=True):
        if upload is GOOD:
            assert_same(outcome, expected)
        else:
            assert isinstance(outcome, InvalidRequestError)


def test_a_full_queue_is_unavailable_and_then_recovers(patient):
    outcomes = at_once(patient.predict, [photos.painted((32, 32))] * 400)
    refused = [each for each in outcomes if isinstance(each, Exception)]

    assert {(type(each), each.code) for each in refused} == {(UnavailableError, "overloaded")}
    assert len(outcomes) - len(refused) >= 12 + 128
    assert len(patient.predict(GOOD).objects) == 1
