"""Places for frames in shared memory."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException

from closeup_runtime import frame_store
from support import photos

KEPT = 1 << 20


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = Path("/dev/shm", f"closeup-test-{tmp_path_factory.getbasetemp().stat().st_ino}_")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(frame_store.VARIABLE, str(path))
        yield path


@pytest.fixture(scope="module")
def store(prefix):
    made = frame_store.FrameStore(KEPT)
    yield made
    made.close()
    assert not list(prefix.parent.glob(f"{prefix.name}*"))


@given(st.lists(st.tuples(st.integers(1, 700), st.integers(1, 700)) | st.integers(0, 9)))
def test_no_frame_overwrites_another(store, steps):
    """A size asks for a place, and a number gives one back."""
    lent = []
    with ExitStack() as everything:
        for level, step in enumerate(steps):
            if isinstance(step, tuple):
                loan = everything.enter_context(ExitStack())
                frame = frame_store.view(loan.enter_context(store.place_for(step)))
                frame[:] = level
                lent.append((loan, frame, level))
            elif lent:
                lent.pop(step % len(lent))[0].close()
        assert all((frame == level).all() for _, frame, level in lent)


def test_the_memory_of_a_large_frame_is_given_back(store, prefix):
    (file,) = prefix.parent.glob(f"{prefix.name}*")
    with store.place_for((2000, 2000)):
        assert file.stat().st_blocks * 512 >= 12e6
    assert file.stat().st_blocks * 512 == KEPT


def test_a_frame_that_does_not_fit_gets_no_place(store):
    with store.place_for((60_000, 60_000)) as place:
        assert place == ""


@pytest.mark.parametrize("place", ["../../etc/passwd:0:1x1", f"{'0' * 32}:0:1x1", 7])
def test_a_stranger_can_name_no_place(paint, place):
    inputs = {"FRAME": np.zeros((1, 1, 3), np.uint8), "WINDOWS": np.eye(3, dtype="f")[np.newaxis]}
    with pytest.raises(InferenceServerException, match=r"names no place|No such file"):
        paint.infer("closeup_crop_red", "TENSOR", parameters={"FRAME": place}, **inputs)


def test_a_large_photo_s_pixels_pass_through_none_of_triton_s_regions(paint):
    def regions():
        paths = Path("/dev/shm").glob(f"{paint.server.log_path.parent.name}_*")
        return sum(each.stat().st_size for each in paths if "_frames_" not in each.name)

    before = regions()
    photo = photos.encode(photos.canvas((6000, 4000), red=(0, 0, 6000, 4000)), "JPEG")
    (found,) = paint.predict(photo).objects
    assert found.classifications["red"][0].class_id >= 254
    assert regions() - before < 10e6
