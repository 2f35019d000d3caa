"""The servers that the tests share."""

import pytest

from closeup_server import local
from support import cascades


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
def patient(tmp_path_factory):
    """The same, with batchers that wait for company, and normalising in DALI as on a GPU."""
    config_file = cascades.write_config(tmp_path_factory.mktemp("patient"))
    config_file.write_text('normalise_in = "dali"' + config_file.read_text())
    with cascades.serve(cascades.build(config_file, cascades.PATIENT)) as served:
        yield served


@pytest.fixture(scope="module")
def _untuned():
    """Timing two forms of a classifier takes seconds, and so does each further instance."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("closeup_server.build.tuning.fastest", lambda network, _stage: network)
        patch.setattr(local, "usable_cores", lambda: 1)
        yield


@pytest.fixture(scope="module")
def default_server(_untuned):
    with local.embedded_server(None) as server:
        yield server
