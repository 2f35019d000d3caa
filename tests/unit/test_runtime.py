"""The Python models' logic, without a server."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closeup_runtime import boxes, images, parameters
from closeup_runtime.dispatch import Dispatcher
from closeup_runtime.errors import RequestError, StageError
from closeup_runtime.front_door import FrontDoor
from closeup_runtime.isolation import Isolation
from closeup_runtime.parameters import Options, Ranking
from closeup_runtime.routing import Route
from closeup_runtime.settings import ClassifierSettings, Settings
from closeup_server.embedded import dry_run
from support import photos

WHOLE_BOX = Route(None, [0, 0, 1, 1], 0, 0)
SETTINGS = Settings(
    build="0",
    labels=["person", "crane", "cat, tabby", "crane", "[other]"],
    class_ids=None,
    min_score=0.3,
    class_min_scores={2: 0.6},
    classifiers={"make": ClassifierSettings("ensemble", ["a", "b"], 2, 0.1, WHOLE_BOX)},
)


def test_parameters_default_to_the_cascade_s():
    options = parameters.parse({}, SETTINGS)
    assert options == Options(0.3, {2: 0.6}, None, 300, {"make": Ranking(2, 0.1)})
    assert Options.from_json(options.to_json()) == options


@pytest.mark.parametrize(
    ("classes", "ids"),
    [
        ("Person ", [0]),
        ("crane", [1, 3]),
        ("cat, tabby", [2]),
        ('["cat, tabby", "person", "person"]', [0, 2]),
        ("[other]", [4]),
        ("[]", []),
    ],
)
def test_lists(classes, ids):
    assert parameters.parse({"classes": classes}, SETTINGS).class_ids == ids


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("min_score", 0.009, "from 0.01 to 1"),
        ("min_score", "nan", "from 0.01 to 1"),
        ("min_score", True, "from 0.01 to 1"),
        ("make.min_score", 50, "from 0 to 1"),
        ("top_k", "1.5", "whole number"),
        ("max_objects", "inf", "whole number"),
        ("classes", "person,crane", r'write several as \["a", "b"\]'),
        ("classes", "['person']", "JSON array"),
        ("classes", "[0]", "JSON array"),
        ("classes", "[" * 10_000, "JSON array"),
        ("classifiers", "maker", "did you mean 'make'"),
        ("model.top_k", 1, "parameter_unknown"),
        ("boxes", "[]", "parameter_unknown"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_parameters(key, value, message):
    with pytest.raises(RequestError, match=message) as caught:
        parameters.parse({key: value}, SETTINGS)
    assert len(str(caught.value)) < 300


@given(
    st.dictionaries(
        st.sampled_from(["min_score", "classes", "max_objects", "top_k", "make.top_k"]),
        st.one_of(st.text(), st.integers(), st.floats(), st.floats(0, 1), st.booleans()),
        max_size=2,
    )
)
def test_any_parameters_are_in_range_or_refused(given_parameters):
    try:
        options = parameters.parse(given_parameters, SETTINGS)
    except RequestError:
        return
    assert 0.01 <= options.min_score <= 1
    assert 1 <= options.max_objects <= 300
    assert options.classifiers["make"].top_k >= 1


@given(
    st.lists(st.floats(-100, 516) | st.floats(width=32), min_size=4, max_size=4),
    st.tuples(st.integers(1, 300), st.integers(1, 300)),
    st.floats(0, 1),
)
def test_a_box_with_area_lies_in_its_photo_and_has_pixels(box, size_hw, margin):
    height, width = size_hw
    xyxy = boxes.to_photo(np.array([box], np.float32), np.array([8, 0, 400, 416]), height, width)
    if boxes.has_area(xyxy)[0]:
        x1, y1, x2, y2 = xyxy[0]
        assert 0 <= x1 < x2 <= width
        assert 0 <= y1 < y2 <= height
        crop = boxes.cut(np.empty((height, width, 3)), xyxy[0].tolist(), margin)
        assert crop.shape[0] >= y2 - y1
        assert crop.shape[1] >= x2 - x1


def test_a_region_touches_no_pixel_through_rounding():
    route = Route(None, [0, 0.1, 1e-9, 0.7], 0, 0)
    assert route.crop(np.empty((40, 40, 3)), [5, 0, 35, 30]).shape == (18, 1, 3)


def test_the_classifiers_of_one_object_run_at_once():
    both = threading.Barrier(2, timeout=10)

    def infer(*_):
        both.wait()
        return np.array([[0.2, 0.8]])

    settings = replace(SETTINGS, classifiers=dict.fromkeys("xy", SETTINGS.classifiers["make"]))
    dispatcher = Dispatcher(settings, 4, infer)
    answer = dispatcher.answer(dry_run.one_object(settings)).item()
    dispatcher.close()
    assert answer.count(b'"label":"b"') == 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "JPEG2000", "PPM"])
def test_a_file_is_never_taken_for_base64(kind):
    file = photos.encode(photos.canvas((3, 3)), kind)
    assert images.unwrap(file) == images.unwrap(base64.b64encode(file)) == file


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP"])
def test_a_file_cut_anywhere_is_refused_or_whole(kind):
    original = photos.canvas((16, 16), red=(2, 2, 9, 9))
    file = photos.encode(original, kind)
    refused = 0
    for length in range(len(file)):
        try:
            images.check_header(file[:length])
            images.check_pixels(file[:length])
        except RequestError:
            refused += 1
    # Only a trailer, such as PNG's checksums and end marker, may be missing.
    assert refused > len(file) - 30


@pytest.mark.parametrize(
    ("operator", "cause", "raised"),
    [
        ("decoders.image", "Failed to decode sample #0", RequestError),
        ("decoders.image", "std::bad_alloc", StageError),
        ("decoders.image", "CUDA runtime API error cudaErrorLaunchFailure", StageError),
        ("resize", "Assert failed", StageError),
    ],
)
def test_only_a_refusal_by_the_decoder_is_blamed_on_the_upload(operator, cause, raised):
    def infer(*_):
        raise StageError(f"Error in operator `nvidia.dali.fn.{operator}`, encountered: {cause}")

    with pytest.raises(raised):
        FrontDoor(SETTINGS, "cascade", infer).answer({"IMAGE": np.array(photos.jpeg(), object)}, {})


def test_running_out_of_memory_is_not_blamed_on_the_upload(monkeypatch):
    def load(_image):
        raise MemoryError

    file = photos.jpeg()
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", load)
    with pytest.raises(StageError, match="out of memory"):
        images.check_pixels(file)


def test_the_last_attempt_runs_alone():
    isolation, running, company = Isolation(), set(), []
    all_started = threading.Barrier(8)

    def request(number):
        attempts = []

        def attempt():
            attempts.append(number)
            running.add(number)
            try:
                if len(attempts) == 1:
                    all_started.wait()
                # Long enough for another thread to come in, if it can.
                threading.Event().wait(0.005)
                if len(attempts) < 3:
                    raise StageError
                company.append(running - {number})
                return number
            finally:
                running.remove(number)

        return isolation.run(attempt, examine=lambda: None)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(request, range(8))) == list(range(8))
    assert company == [set()] * 8
