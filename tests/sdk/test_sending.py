"""Which errors leave one photo out, and which end the run."""

from pathlib import Path

import pytest

from closeup import Client, InvalidRequestError, UnavailableError
from closeup._jobs import sending
from support import photos


def test_bad_photos_are_left_out_and_the_rest_keep_their_order(paint, tmp_path, caplog):
    files = {
        "a.png": photos.painted((40, 32)),
        "cut.jpg": photos.cut_short(),
        "b.png": photos.painted((48, 32)),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with Client(paint.server.grpc_url) as client:
        sent = sending.send(client, [tmp_path / name for name in ("gone.png", *files)])
        widths = [(path.name, result.width) for path, result in sending.accepted(sent)]

    assert widths == [("a.png", 40), ("b.png", 48)]
    assert "gone.png: No such file or directory" in caplog.text
    assert "cut.jpg: image_truncated" in caplog.text


@pytest.mark.parametrize(
    "error", [UnavailableError("down"), InvalidRequestError("parameter_invalid: top_k")]
)
def test_an_error_that_is_not_the_photo_s_ends_the_run(error):
    with pytest.raises(type(error), match=str(error)):
        list(sending.accepted([(Path("a.jpg"), error)]))
