"""The Python models' logic, without a server."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closeup_runtime.cascade import boxes
from closeup_runtime.cascade.classifying import Classifiers
from closeup_runtime.cascade.routing import Route
from closeup_runtime.contract import document, parameters
from closeup_runtime.contract.document import Answers, Detection
from closeup_runtime.contract.errors import RequestError, StageError
from closeup_runtime.contract.parameters import GivenBox, Options, Ranking
from closeup_runtime.serving import crops_door
from closeup_runtime.settings import ClassifierSettings, Limits, Settings

WHOLE_BOX = Route(None, [0, 0, 1, 1], 0, 0)
SETTINGS = Settings(
    name="closeup",
    build="0",
    inner_models=[],
    labels=["person", "crane", "cat, tabby", "crane", "[other]"],
    class_ids=None,
    min_score=0.3,
    class_min_scores={2: 0.6},
    classifiers={"make": ClassifierSettings("ensemble", ["a", "b"], 2, 0.1, WHOLE_BOX)},
    limits=Limits(),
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
        ("boxes", "[1, 2, 3, 4]", "but one is 1"),
        ("boxes", "[[1, 2, 3, NaN]]", "but one is"),
        ("boxes", "[[true, 2, 3, 4]]", "but one is"),
        ("boxes", "(1, 2, 3, 4)", "JSON array"),
        ("boxes", "[[50, 50, 20, 20]]", "not a width and a height"),
        ("boxes", "[[1, 2, 3, 4, 0.93]]", "give a label, or 0 to 4"),
        ("boxes", '[[1, 2, 3, 4, "persn"]]', "did you mean 'person'"),
        ("boxes", str([[0, 0, 1, 1]] * 301), "too_many_crops: there are 301"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_parameters(key, value, message):
    with pytest.raises(RequestError, match=message) as caught:
        parameters.parse({key: value}, SETTINGS)
    assert len(str(caught.value)) < 300


def test_boxes_with_and_without_a_class():
    rows = [[0, 1, 2.5, 3], [0, 0, 1, 1, "Cat, Tabby"], [0, 0, 1, 1, 3]]
    options = parameters.parse({"boxes": json.dumps(rows)}, SETTINGS)
    assert options.boxes == [GivenBox(x[:4], y) for x, y in zip(rows, (-1, 2, 3), strict=True)]
    assert Options.from_json(options.to_json()) == options
    with pytest.raises(RequestError, match="classes chooses among detections"):
        parameters.parse({"boxes": "[]", "classes": "person"}, SETTINGS)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=6),
    max_leaves=12,
)


@given(JSON | st.lists(st.lists(st.floats() | st.integers(), min_size=4, max_size=5), max_size=3))
def test_any_boxes_end_up_in_the_photo_or_are_refused(value):
    try:
        options = parameters.parse({"boxes": json.dumps(value)}, SETTINGS)
    except RequestError:
        return
    assert len(options.boxes) == len(value)
    for each in options.boxes:
        x1, y1, x2, y2 = boxes.clamp(np.array(each.box_xyxy), 20, 30)
        assert 0 <= x1 <= x2 <= 30
        assert 0 <= y1 <= y2 <= 20


@given(st.lists(st.tuples(*[st.integers(-1, 4) | st.just(2**31 - 1)] * 2), max_size=4), st.data())
def test_any_sizes_cut_the_pixels_exactly_or_are_refused(sizes, data):
    length = data.draw(st.just(sum(3 * h * w for h, w in sizes) % 999) | st.integers(0, 9))
    pixels = np.arange(length).astype(np.uint8)
    try:
        crops = crops_door.split(pixels, np.array(sizes, np.int32).reshape(-1, 2), Limits())
    except RequestError:
        return
    assert [each.shape for each in crops] == [(*size, 3) for size in sizes]
    assert b"".join(each.tobytes() for each in crops) == pixels.tobytes()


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

    two = replace(SETTINGS, classifiers=dict.fromkeys("xy", SETTINGS.classifiers["make"]))
    answers, rankings = Answers(), dict.fromkeys("xy", Ranking(1, 0))
    jobs = [(answers, name, np.zeros((2, 2, 3))) for name in "xy"]
    Classifiers(two, 4, infer).run(jobs, rankings, check=lambda: None)
    assert [each[0]["label"] for each in answers.classifications.values()] == ["b", "b"]


class Batcher:
    """Holds calls back, and answers them in groups of any size, in any order."""

    def __init__(self, seed):
        self._random, self._lock, self._held = random.Random(seed), threading.Lock(), []

    def __call__(self, _model, inputs, _output):
        turn = threading.Event()
        with self._lock:
            self._held.append(turn)
            if self._random.random() < 0.3:
                self._random.shuffle(self._held)
                while self._held:
                    self._held.pop().set()
        turn.wait(0.002)
        return inputs["CROP"].reshape(1, -1)[:, :1] / 1


@settings(max_examples=25)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=4), st.integers(1, 9), st.integers())
def test_results_keep_their_order_under_any_split_into_batches(counts, in_flight, seed):
    features = replace(SETTINGS.classifiers["make"], labels=None)
    classifiers = Classifiers(
        replace(SETTINGS, classifiers={"x": features}), in_flight, Batcher(seed)
    )

    def request(number, count):
        jobs = [(Answers(), "x", np.full((n + 1, 1, 3), 100 * number + n)) for n in range(count)]
        classifiers.run(jobs, {}, check=lambda: None)
        return [answers.features["x"][0] for answers, _, _ in jobs]

    with ThreadPoolExecutor(len(counts)) as pool:
        results = list(pool.map(request, range(len(counts)), counts))
    assert results == [[100 * x + n for n in range(count)] for x, count in enumerate(counts)]


def test_after_one_crop_has_failed_the_rest_are_not_sent():
    sent = []

    def infer(*_):
        sent.append(1)
        time.sleep(0.001)
        raise StageError

    jobs = [(Answers(), "make", np.zeros((2, 2, 3)))] * 300
    with pytest.raises(StageError):
        Classifiers(SETTINGS, 4, infer).run(jobs, {}, check=lambda: None)
    assert len(sent) <= 4


@given(st.lists(st.sampled_from(['x,"classifications":{', "é", "\\"]), max_size=3))
def test_objects_are_counted_whatever_their_labels(labels):
    answers = Answers({"classifications": [{"label": each} for each in labels]})
    found = [Detection([0, 0, 1, 1], index, 1, answers) for index in range(len(labels))]
    text = document.write(replace(SETTINGS, labels=labels), 9, 9, found, False)
    assert document.count_objects(text.encode()) == len(labels)
