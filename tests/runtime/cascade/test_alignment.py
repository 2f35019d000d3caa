import numpy as np
import pytest
from skimage.transform import SimilarityTransform

from closeup.accuracy.check import plain_alignment
from closeup_runtime.cascade import alignment, routes, windows
from closeup_runtime.contract.document import Detection, Findings
from closeup_runtime.settings import Fitting, Route

CORNERS = [[0, 0], [1, 0], [1, 1], [0, 1]]
FIVE = [[0.3, 0.4], [0.7, 0.4], [0.5, 0.6], [0.35, 0.8], [0.65, 0.8]]
FACE = np.array([(205, 97), (248, 103), (222, 127), (201, 141), (239, 146)], float)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_up_to_four_points_land_exactly(count):
    points = [(10, 22), (52, 16), (55, 42), (12, 38)][:count]
    window = alignment.onto(points, CORNERS[:count], (16, 48))
    landed = windows.to_photo(np.multiply([CORNERS[:count]], (48, 16)), window[None])[0]
    np.testing.assert_allclose(landed, points, atol=1e-9)


def test_a_face_is_aligned_as_its_recognisers_were_trained():
    expected = SimilarityTransform.from_estimate(FACE, np.multiply(FIVE, (96, 112)))
    window = alignment.onto(FACE, FIVE, (112, 96))
    np.testing.assert_allclose(np.linalg.inv(window), expected.params, atol=1e-9)


@pytest.mark.parametrize("template", [FIVE, FIVE[:2], FIVE[:3]])
def test_the_plain_loop_of_check_samples_the_same_places(template):
    ramps = np.indices((255, 255))[[1, 0, 0]].transpose(1, 2, 0)
    points = np.subtract(FACE[: len(template)], (90, 0))
    matrix = plain_alignment.to_photo(points, template, (8, 8))
    crop = plain_alignment.warped(ramps, matrix, (8, 8), nearest=False)
    window = alignment.onto(points, template, (8, 8))
    assert crop[3, 5, :2] == pytest.approx(
        windows.to_photo(np.array([[[5.5, 3.5]]]), window[None])[0, 0], abs=1
    )


@pytest.mark.parametrize(
    ("points", "why"),
    [
        ([], "no_points"),
        ([(5, 5)] * 4, "bad_points"),
        ([(0, 0), (10, 10), (20, 20), (30, 30)], "bad_points"),
        ([(0, 0), (40, 20), (40, 0), (0, 20)], "bad_points"),
    ],
    ids=["none", "one place", "one line", "crossed"],
)
def test_points_that_make_no_picture_skip_their_object(points, why):
    found = Detection([0, 0, 40, 20], 0, 0.9, [[x, y, 1] for x, y in points])
    route = Route(None, [0, 0, 1, 1], 0, 0, template=CORNERS)
    assert not routes.views(
        "x", route, Fitting((16, 48), "stretch"), [Findings((50, 50), [found], False)]
    ).objects
    assert found.answers.skipped == {"x": why}
