"""`build_repository`."""

import pytest

from closeup import CloseupError
from closeup.repository import build_repository
from support import cascades


def test_it_builds_and_keeps_a_photo_that_was_put_into_a_model(tmp_path, capsys):
    config, out = str(cascades.write_config(tmp_path, name="shop")), tmp_path / "models"
    built = build_repository(str(out), config=config)
    assert (built.path, built.model, capsys.readouterr().out) == (out, "shop", "")
    assert (out / "shop/config.pbtxt").is_file()
    assert str(out) in str(built)

    (photo := out / "shop/1/mine.jpg").write_bytes(b"\xff\xd8 mine")
    with pytest.raises(CloseupError, match=r"mine\.jpg would overwrite"):
        build_repository(out, config=config)
    assert photo.read_bytes() == b"\xff\xd8 mine"


@pytest.mark.parametrize("arguments", [{"gpus": [0]}, {"device": "cuda"}])
def test_hardware_that_makes_no_sense(tmp_path, arguments):
    with pytest.raises(ValueError, match="device"):
        build_repository(tmp_path, **arguments)
