"""Reading a request's parameters, without a server."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closeup import AsyncClient, Client
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.contract import parameters
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.contract.options import Options, Ranking, Selection, for_a_photo
from closeup_runtime.contract.values import GivenBox
from closeup_runtime.serving import crops_door
from closeup_runtime.settings import Limits
from support.settings import SETTINGS


def test_parameters_default_to_the_cascade_s():
    selection = Selection(0.3, {2: 0.6}, None, 300)
    assert for_a_photo({}, SETTINGS) == Options(selection, {"make": Ranking(2, 0.1)}, None, {})


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_the_clients_and_the_docs_offer_what_is_declared(client):
    def keywords(method):
        taken = inspect.signature(method).parameters.values()
        return {x.name for x in taken if x.kind == x.KEYWORD_ONLY} - {"rgb", "jpeg_quality"}

    assert keywords(client.predict) == {each.name for each in parameters.FOR_A_PHOTO}
    assert keywords(client.classify) == {each.name for each in parameters.FOR_CROPS}
    page = (Path(__file__).parents[3] / "docs/api.md").read_text()
    assert keywords(client.predict) <= set(re.findall(r"(?m)^\| `(\w+)` \|", page))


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
    assert for_a_photo({"classes": classes}, SETTINGS).selection.class_ids == ids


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
        for_a_photo({key: value}, SETTINGS)
    assert len(str(caught.value)) < 300


def test_boxes_with_and_without_a_class():
    rows = [[0, 1, 2.5, 3], [0, 0, 1, 1, "Cat, Tabby"], [0, 0, 1, 1, 3]]
    options = for_a_photo({"boxes": json.dumps(rows)}, SETTINGS)
    assert options.boxes == [GivenBox(x[:4], y) for x, y in zip(rows, (-1, 2, 3), strict=True)]
    with pytest.raises(RequestError, match="classes chooses among detections"):
        for_a_photo({"boxes": "[]", "classes": "person"}, SETTINGS)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=6),
    max_leaves=12,
)


@given(JSON | st.lists(st.lists(st.floats() | st.integers(), min_size=4, max_size=5), max_size=3))
def test_any_boxes_end_up_in_the_photo_or_are_refused(value):
    try:
        options = for_a_photo({"boxes": json.dumps(value)}, SETTINGS)
    except RequestError:
        return
    assert len(options.boxes) == len(value)
    for each in options.boxes:
        x1, y1, x2, y2 = boxes.clamp(np.array(each.box_xyxy), (0, 0, 30, 20))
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
        options = for_a_photo(given_parameters, SETTINGS)
    except RequestError:
        return
    assert 0.01 <= options.selection.min_score <= 1
    assert 1 <= options.selection.max_objects <= 300
    assert options.classifiers["make"].top_k >= 1
