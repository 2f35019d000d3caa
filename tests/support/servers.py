"""The servers that the tests share."""

from contextlib import ExitStack

import pytest

from closeup_runtime import frame_store
from closeup_server import local
from support import cascades, indexes


@pytest.fixture(scope="session")
def paint_config(tmp_path_factory):
    config_file = cascades.write_config(tmp_path_factory.mktemp("paint"))
    # Tests hold its stages on purpose.
    config_file.write_text("limits.stall_seconds = 600" + config_file.read_text())
    return config_file


@pytest.fixture(scope="session")
def paint_repository(paint_config):
    return cascades.build(paint_config, cascades.TWO_CORES)


@pytest.fixture(scope="session")
def paint(paint_repository):
    """The paint cascade in YOLOX's layout, sized as for two cores."""
    with cascades.serve(paint_repository) as served:
        yield served


@pytest.fixture(scope="session")
def fused(paint_config):
    """The same cascade in the fused layout."""
    with cascades.serve(cascades.build(paint_config, cascades.TWO_CORES, "fused")) as served:
        yield served


@pytest.fixture(scope="session", params=cascades.LAYOUTS)
def either(request):
    """That cascade in one layout, and then in the other."""
    return request.getfixturevalue("fused" if request.param == "fused" else "paint")


@pytest.fixture(scope="session")
def patient(tmp_path_factory):
    """The ensemble again, with batchers that wait for company. It normalises in DALI, as on a
    GPU, and its frames travel as tensors, as on the native backends."""
    config_file = cascades.write_config(tmp_path_factory.mktemp("patient"))
    config_file.write_text('normalise_in = "dali"' + config_file.read_text())
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(frame_store, "VARIABLE", "UNUSED")
            served = stack.enter_context(
                cascades.serve(cascades.build(config_file, cascades.PATIENT))
            )
        yield served


@pytest.fixture(scope="session")
def looking_config(tmp_path_factory):
    return indexes.write_config(tmp_path_factory.mktemp("looking"))


@pytest.fixture(scope="session")
def looking(looking_config):
    """The paint detector, and a classifier that gives features."""
    with cascades.serve(cascades.build(looking_config, layout="fused")) as served:
        yield served


@pytest.fixture(scope="module")
def _one_core():
    """Each further instance takes seconds to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "usable_cores", lambda: 1)
        yield


@pytest.fixture(scope="module")
def default_server(_one_core):
    with local.embedded_server(None) as server:
        yield server
