"""Short lines and rows of text. tests/docs/test_recipes.py has a trained recogniser read them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closeup.accuracy.check import plain_crops, plain_text
from closeup_runtime.cascade import alignment, text_rows, windows
from closeup_runtime.cascade.heads import text
from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.cascade.runner import Job
from closeup_runtime.contract.document import Answers
from closeup_runtime.contract.options import Ranking
from closeup_runtime.settings import Classifier, Fitting, Route, Stage

SIZE = (48, 160)
STAGE = Stage("text", Fitting(SIZE, "pad_right"), 16, 1)


def edges_of(*rows, fall=0, frame=False):
    """A map of 24 cells. Each row is its top and bottom, and its first and last cell."""
    edges = np.zeros((48, 24))
    for top, bottom, first, last in rows:
        for x in range(first, last + 1):
            drop = round(fall * (x - 11.5) / 24)
            edges[top + drop : bottom + drop, x] = 1
    edges[:, [2, 21]] += frame
    return np.stack([edges, np.zeros_like(edges)])


@pytest.mark.parametrize(("fall", "frame"), [(0, False), (0, True), (9, False), (-6, True)])
def test_a_short_row_above_a_long_one(fall, frame):
    edges = edges_of((6, 16, 11, 12), (22, 42, 3, 20), fall=fall, frame=frame)
    assert text_rows.rows_in(edges, may_tilt=True) == [
        (4, 18, 10.5 / 24, 13.5 / 24, fall),
        (18, 46, 0, 1, fall),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [(4, 44, 3, 20)],
        [(3, 9, 6, 17), (14, 42, 3, 20)],
        [(y, y + 3, 3, 20) for y in range(0, 48, 8)],
    ],
    ids=["blank", "one row", "small print", "a grille"],
)
def test_what_is_not_several_rows(rows):
    assert text_rows.rows_in(edges_of(*rows), may_tilt=True) == []


@pytest.mark.parametrize(("top", "border", "count"), [(2, 0, 2), (2, 1, 0), (-3, 0, 0)])
def test_a_row_beside_the_box_counts_if_it_is_near_and_on_the_same_plate(top, border, count):
    maps = edges_of((max(top, 0), top + 10, 11, 12), (17, 31, 3, 20))
    maps[1, 14] = border
    assert len(text_rows.rows_in(maps, may_tilt=True, is_taller=True)) == count


BLOCKS = st.tuples(st.integers(0, 47), st.integers(4, 14), st.integers(0, 150), st.integers(2, 160))


@given(st.lists(BLOCKS, max_size=4), st.integers(1, 300), st.integers(-3, 3), st.booleans())
def test_the_plain_loop_of_check_finds_the_same_rows(blocks, width, slope, is_taller):
    image = np.zeros(SIZE)
    for top, height, left, length in blocks:
        for x in range(left, min(left + length, 160), 3):
            image[max(top + slope * x // 30, 0) :, x][:height] = 1
    upright = np.pad(abs(image[:, 2:] - image[:, :-2]), [(0, 0), (1, 1)])
    level = np.pad(abs(image[2:] - image[:-2]), [(1, 1), (0, 0)])
    edges = np.reshape([upright, level], (2, 48, 40, 4)).max(axis=3)
    box = (10, 20, 10 + width, 90)
    job = Job(STAGE, [None], windows.onto(box, STAGE.fitting))
    _, rows = text_rows.plan(job, edges.reshape(1, -1), is_taller)
    ends = np.array([[[0, 0], [1, 1]]]) * rows.windows.sizes_hw[:, None, ::-1]

    place = plain_crops.Place(0, 0, *job.windows.sizes_hw[0])
    plain = plain_text.rows_of(plain_crops.Patch.of_a_box(box), place, image[None], True, is_taller)
    expected = np.reshape([(each.at(0, 0), each.at(1, 1)) for each in plain], (-1, 2, 2))
    np.testing.assert_allclose(windows.to_photo(ends, rows.windows.matrices), expected, atol=1e-6)


def test_an_aligned_line_keeps_its_shape():
    corners = np.array([(10, 20), (50, 22), (50, 40), (10, 44)])
    matrix = alignment.onto(corners, [[0, 0], [1, 0], [1, 1], [0, 1]], SIZE)
    window = windows.from_matrices([matrix], STAGE.fitting)
    assert window.sizes_hw.tolist() == [[48, 80]]
    landed = windows.to_photo(np.array([[(0, 0), (80, 0), (80, 48), (0, 48)]]), window.matrices)
    np.testing.assert_allclose(landed[0], corners, atol=1e-9)


@pytest.mark.parametrize(
    ("whole", "rows", "expected"),
    [
        (("735", 1), [("K", 0.6), ("735", 1)], "K735"),
        (("735", 1), [("K", 0.2), ("735", 1)], "735"),
        (("8", 1), [("3", 0.8), ("3", 0.9)], "8"),
        (("8", 0.5), [("K", 0.9), ("3", 0.9)], "K3"),
        (("K735", 1), [("K7", 0.7), ("33", 0.7)], "K735"),
        (("735", 1), [("k", 0.6), ("735", 1)], "K735"),
        (("735", 1), [("\uff2b", 0.6), ("735", 1)], "K735"),
        (("", 0), [("ask", 1), ("k", 1)], "askk"),
    ],
    ids=["rows", "a pattern", "halves", "two characters", "read whole", "small", "wide", "words"],
)
def test_rows_count_if_more_is_read_in_them(whole, rows, expected):
    characters = ["", *"Kk\uff2bas3578"]

    def outputs(line, score):
        steps = np.zeros((8, 2))
        steps[: 2 * len(line) : 2] = np.reshape(
            [(characters.index(x), score) for x in line], (-1, 2)
        )
        return np.append(steps, np.zeros(text_rows.map_size(SIZE)))

    classifier = Classifier(Route(None, [0, 0, 1, 1], 0, 0), STAGE, "text", characters, 1, 0)
    values, by_crop = outputs(*whole)[None], {0: [outputs(*each) for each in rows]}
    text.answer(Reading("x", classifier, values, [Ranking(1, 0)], [answers := Answers()], by_crop))
    lines = [[(each, score) for each in line] for line, score in (whole, *rows)]
    assert answers.classifications["x"][0]["label"] == expected
    assert plain_text.joined(lines[0], lines[1:], characters)[0] == expected
