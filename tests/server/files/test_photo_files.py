"""Which files are photos."""

import io

import pytest
from PIL import Image

from closeup import CloseupError
from closeup_runtime.uploads import signatures
from closeup_server.files.photo_files import find_photos, sort_out


def image(kind):
    file = io.BytesIO()
    Image.new("RGB", (16, 16)).save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM"]
)
def test_a_signature_names_its_format(kind):
    assert signatures.format_of(image(kind)[: signatures.LENGTH]) == kind


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"\0\0\0\x18ftypheic", "HEIF"),
        (b"\0\0\0\x18ftypmif1", "HEIF"),
        (b"MM\0+\0\x08", "TIFF"),
        (b"\0\0\0\x18ftypmp42", None),
        (b"RIFF\0\0\0\0AVI LIST", None),
        (b"BMW/photo.jpg\n", None),
        (b"P1010001.JPG\n", None),
        (b"", None),
    ],
)
def test_rarer_signatures_and_their_lookalikes(start, kind):
    assert signatures.format_of(start) == kind


def test_a_folder_s_photos_are_known_by_name_or_by_content(tmp_path):
    photos = {"a.JPG": b"", "sub/download": image("PNG")}
    others = {"raw.nef": image("TIFF"), "notes": b"P1 is urgent"}
    passed_over = {"._a.JPG": b"", "a.closeup.jpg": image("JPEG")}
    (tmp_path / "sub").mkdir()
    for name, content in (photos | others | passed_over).items():
        (tmp_path / name).write_bytes(content)

    found = [tmp_path / name for name in photos]
    assert sort_out(tmp_path) == (found, 2)
    assert find_photos([tmp_path / "notes", tmp_path]) == [tmp_path / "notes", *found]


def test_no_photos(tmp_path):
    with pytest.raises(CloseupError, match="There are no image files in"):
        find_photos([tmp_path])
    with pytest.raises(CloseupError, match="There is no file or folder"):
        find_photos([tmp_path / "gone.jpg"])
