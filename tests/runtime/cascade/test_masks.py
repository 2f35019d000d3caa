"""Masks from prototypes, without a server: held to a plain enlargement and to pycocotools."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco

from closeup_runtime.cascade import routes, windows
from closeup_runtime.cascade.heads import prototypes
from closeup_runtime.contract import masks, options
from closeup_runtime.contract.document import Detection, Findings
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.runners import inputs
from closeup_runtime.settings import Fitting
from support import shapes
from support.settings import SETTINGS, WHOLE_BOX

INPUT_HW = (64, 96)


def mask_of(logits, photo_hw, box, fit="stretch"):
    """With the part of the photo that the network's input covers."""
    (window,) = windows.onto_all(photo_hw, Fitting(INPUT_HW, fit)).matrices
    covered = (window @ [[0, 96], [0, 64], [1, 1]])[:2].T.ravel()
    maps = np.asarray(logits, np.float32)[..., None]
    return prototypes.mask(maps, np.ones(1, "f"), list(box), window, INPUT_HW), covered


@given(
    st.integers(0, 10_000), st.sampled_from([3, 20, 300]), st.sampled_from(["stretch", "centred"])
)
def test_a_mask_equals_the_enlarged_logits(seed, longest, fit):
    random = np.random.default_rng(seed)
    photo_hw = tuple(random.integers(1, longest, 2).tolist())
    logits = random.normal(random.normal(), 1, (16, 24)).astype("f")
    # Boxes often reach the photo's edges, where a run goes on into the next column.
    ends = np.sort(random.uniform(-0.5, 1.5, (2, 2)).clip(0, 1), axis=0) * photo_hw[::-1]
    mask, covered = mask_of(logits, photo_hw, box := ends.round(1).ravel(), fit)
    shapes.assert_is_mask(mask.encoded(photo_hw), shapes.enlarged(logits, photo_hw, covered, box))


def test_a_wide_mask_is_traced_in_pieces_that_fit():
    logits, box = np.random.default_rng(0).normal(size=(16, 24)), (3, 0, 2600, 40)
    mask, covered = mask_of(logits, (40, 2600), box)
    shapes.assert_is_mask(
        mask.encoded((40, 2600)), shapes.enlarged(logits, (40, 2600), covered, box)
    )


@pytest.mark.parametrize(("logit", "area"), [(1, 1), (np.inf, 1), (-1, 0), (0, 0), (np.nan, 0)])
def test_a_full_and_an_empty_mask_at_the_largest_size(logit, area):
    mask, _ = mask_of(np.full((16, 24), logit), (16_000, 32_000), (0, 0, 32_000, 16_000))
    assert coco.area(mask.encoded((16_000, 32_000))) == area * 512_000_000
    assert mask.is_empty == (not area)


@pytest.mark.parametrize(("side", "most_bytes"), [(200, 100_000), (6000, 4_000_000)])
def test_memory_follows_the_box_s_width_and_not_the_photo(side, most_bytes):
    y, x = np.indices((160, 160))
    logits = np.float32(80 - np.hypot(x - 80, y - 60))
    tracemalloc.start()
    try:
        mask, _ = mask_of(logits, (6000, 8000), (1500, 0, 1500 + side, side))
        encoded, (_, peak) = mask.encoded((6000, 8000)), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert coco.area(encoded) > 0
    assert peak < most_bytes


def test_a_crop_s_mask_follows_its_window():
    logits = np.where(np.indices((16, 24)).sum(axis=0) < 20, 1, -1)
    mask, _ = mask_of(logits, (64, 96), box := [10, 4, 58, 52])
    objects = [Detection(box, 0, 1, mask=mask), Detection(box, 0, 1)]
    objects.append(Detection(box, 0, 1, mask=mask_of(-np.ones((16, 24)), (64, 96), box)[0]))
    fitting = Fitting((16, 32), "pad", fills_background=True)
    views = routes.views("x", WHOLE_BOX, fitting, [Findings((64, 96), objects, False)])
    assert [each.answers.skipped for each in objects] == [{}, {"x": "no_mask"}, {"x": "no_mask"}]
    expected = np.pad(coco.decode(mask.encoded((64, 96)))[5:52:3, 11:58:3], [(0, 0), (8, 8)])
    assert 0.2 < expected.mean() < 0.5
    np.testing.assert_array_equal(
        inputs.for_crop(views.windows, fitting)["MASKS"][0, 0, ..., 0], expected
    )


def test_masks_can_always_be_declined_but_not_always_had():
    assert not options.for_a_photo({"masks": "false"}, SETTINGS).masks
    with pytest.raises(RequestError, match="masks can't be true, since this cascade has none"):
        options.for_a_photo({"masks": True}, SETTINGS)
    masks.check_size((10, 65_535))
    with pytest.raises(RequestError, match=r"image_too_large: .* pass masks=false"):
        masks.check_size((10, 65_536))
