"""Blurred photos: what is hidden, what is kept, and what must not survive."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from closeup import Client, CloseupError
from closeup._outputs.blur import fill
from closeup.photos import blur
from support import cascades, networks, photos
from support.folders import contents, write

RED = (200, 160, 360, 320)
PHOTO = photos.painted((640, 480), red=RED)


@pytest.fixture(scope="module")
def with_parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    networks.paint_detector(folder / "paint.onnx", "yolov8")
    keys = f'model = "paint.onnx"\nlabels = {networks.PAINT_LABELS}'
    (folder / "closeup.toml").write_text(
        f'[detector]\n{keys}\nclasses = ["red", "green", "tile"]\nif_empty = "photo"\n'
        f'[parts.spot]\n{keys}\nclasses = "blue"\nof = "red"'
    )
    with cascades.serve(cascades.build(folder / "closeup.toml", layout="fused")) as served:
        yield served


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB")).astype(int)


def has_sharp_edge(path):
    return np.abs(np.diff(pixels(path), axis=1)).max() > 120


def tiles(greens):
    """Tiles of 32 pixels with gaps between them. Each one's score is 1 - green / 255."""
    image = photos.canvas((640, 640))
    for number, green in enumerate(greens):
        x, y = 32 + 96 * (number % 6), 32 + 96 * (number // 6)
        image.paste((255, green, 255), (x, y, x + 32, y + 32))
    return image


def test_the_box_and_a_margin_are_hidden_and_the_rest_is_as_it_was(job):
    assert job(write("in/a/b.png", PHOTO).parents[1], blur="out").ok
    assert list(contents("out")) == ["a/b.png"]
    rows, columns = np.nonzero((pixels("out/a/b.png") != pixels("in/a/b.png")).any(axis=2))
    assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == (160, 120, 400, 360)
    assert not has_sharp_edge("out/a/b.png")


def test_pictures_with_the_same_averages_give_the_same_fill():
    noise = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    pictures = [Image.fromarray(noise), Image.fromarray(noise[::-1].copy())]
    for each in pictures:
        fill.hide(each, [(10, 10, 50, 50)])
    assert pictures[0].tobytes() == pictures[1].tobytes()


def test_an_object_under_the_usual_threshold_is_hidden(paint):
    faint = tiles([215])
    assert not paint.predict(faint).objects
    assert blur(paint.client, faint).getpixel((48, 48)) != (255, 215, 255)
    assert blur(paint.client, faint, min_score=0.5).tobytes() == faint.tobytes()


def test_an_array_stays_an_array_in_its_own_order(paint):
    rgb = np.asarray(photos.canvas((640, 480), red=RED, blue=(0, 0, 40, 40)))
    expected = np.asarray(blur(paint.client, PHOTO, classes="red"))[100:]
    for order, is_rgb in ((1, True), (-1, False)):
        given = rgb[..., ::order].copy()
        blurred = blur(paint.client, given, rgb=is_rgb, classes="red")[..., ::order]
        assert (blurred[100:] == expected).all()
        assert (tuple(blurred[5, 5]), (given[..., ::order] == rgb).all()) == ((0, 0, 255), True)


def test_objects_past_the_server_s_limit_are_hidden_too(paint):
    image = photos.canvas((640, 640))
    image.paste((255, 0, 255), (0, 0, 640, 640))
    image.paste((255, 120, 255), (0, 512, 640, 640))
    image.paste((0, 0, 0), (0, 600, 640, 601))
    first = paint.predict(image, min_score=0.1)
    assert (first.truncated, first.xyxy[:, 3].max()) == (True, 480)
    assert np.asarray(blur(paint.client, image))[600, :, 0].min() > 200


def test_a_photo_whose_objects_never_fit_is_not_copied(job, monkeypatch):
    predict = Client.predict
    monkeypatch.setattr(
        Client, "predict", lambda *x, **y: replace(predict(*x, **y), truncated=True)
    )
    summary = job(write("a.png", photos.encode(Image.new("RGB", (64, 64), "magenta"))), blur="out")
    assert "raise limits.objects" in summary.without_pictures[Path("a.png")]
    assert (summary.ok, contents("out")) == (False, {})


@pytest.mark.parametrize("kind", ["JPEG", "MPO", "PNG", "WEBP", "TIFF", "AVIF", "GIF", "BMP"])
def test_a_copy_is_upright_and_holds_nothing_but_its_pixels(job, kind):
    exif, lying = Image.Exif(), photos.canvas((640, 480), red=RED)
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "SECRET"})
    if kind != "TIFF":
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "SECRET"
    more = {"save_all": True, "append_images": [lying.rotate(180)]}
    options = {"exif": exif, "comment": b"SECRET", "xmp": b"<x>SECRET</x>"}
    file = photos.encode(lying, kind, **options, **more if kind in ("MPO", "TIFF", "GIF") else {})
    name = write(f"a.{kind.lower()}", file + b"SECRET" * (kind != "AVIF"))
    for _ in range(2):
        assert job(name, blur="out", min_score=0.01).ok
    with Image.open("out" / name) as copy:
        assert (copy.format, getattr(copy, "n_frames", 1)) == (kind.replace("MPO", "JPEG"), 1)
        assert copy.size == ((640, 480) if kind in ("GIF", "BMP") else (480, 640))
        assert ExifTags.IFD.GPSInfo not in copy.getexif()
    assert b"SECRET" not in ("out" / name).read_bytes()


def test_phones_photos_lose_their_previews_and_keep_their_colours(job, data):
    names = "phone/galaxy_s9plus_4032x3024.jpg", "heic/hopper.heif", "mpo/sugarshack.mpo"
    originals = [Path(shutil.copy(data / "formats" / each, ".")) for each in names]
    assert originals[0].read_bytes().count(b"\xff\xd8\xff") > 1
    write("p3.jpg", photos.encode(Image.new("RGB", (8, 8)), "JPEG", icc_profile=b"profile"))
    assert job(".", blur="out").ok
    copies = {each.name: each.read_bytes() for each in Path("out").glob("[!.]*")}
    assert set(copies) == {originals[0].name, "hopper.heif.jpg", "sugarshack.mpo", "p3.jpg"}
    assert all(x.count(b"\xff\xd8\xff") == 1 and b"Exif" not in x for x in copies.values())
    assert Image.open(io.BytesIO(copies["p3.jpg"])).info["icc_profile"] == b"profile"


def test_transparency_stays_and_what_lay_under_it_does_not(job):
    image = photos.canvas((640, 480), red=RED).convert("RGBA")
    image.paste((9, 99, 9, 0), (0, 0, 50, 50))
    image.paste((255, 0, 0, 0), (250, 200, 260, 210))
    assert job(write("a.png", photos.encode(image)), blur="out").ok
    copy = Image.open("out/a.png")
    assert [copy.getpixel(x) for x in ((5, 5), (600, 5))] == [(0, 0, 0, 0), (100, 100, 100, 255)]
    assert copy.getpixel((255, 205))[3] > 200


def test_a_failed_photo_and_other_files_are_not_copied(job):
    write("in/cut.jpg", photos.cut_short()), write("in/notes.txt", b"x"), write("in/a.png", PHOTO)
    assert list(job("in", blur="out").failed) == [Path("in/cut.jpg")]
    assert list(contents("out")) == ["a.png"]


def test_no_original_is_overwritten_or_left_among_the_copies(job):
    write("in/a.png", PHOTO), write("other/a.png", PHOTO)
    before = contents()
    for folder in ("in", "."):
        with pytest.raises(CloseupError, match="holds photos of this job"):
            job("in", blur=folder)
    with pytest.raises(CloseupError, match="--crops shows what --blur hides"):
        job("in", blur="out", crops="out/crops")
    with pytest.raises(CloseupError, match="--max-objects"):
        job("in", blur="out", max_objects=1)
    assert "is another file" in job("in", blur="other").without_pictures[Path("in/a.png")]
    assert contents() == before


def test_it_resumes_and_passes_over_its_own_copies(job):
    write("x/a.png", PHOTO), write("y/a.png", PHOTO)
    arguments = {"blur": "out", "out": "results.csv", "resume": True}
    assert job(".", **arguments).done == 2
    write("y/b.png", PHOTO)
    summary = job(".", **arguments)
    assert (summary.done, summary.done_before) == (1, 2)
    assert sorted(map(str, Path("out").rglob("*.png"))) == [
        "out/x/a.png",
        "out/y/a.png",
        "out/y/b.png",
    ]


@pytest.mark.parametrize("asked", [{}, {"classes": ["tile", "green"]}])
def test_with_parts_a_weak_box_hides_no_close_up_and_a_named_class_is_hidden(with_parts, asked):
    image = tiles([215])
    image.paste((0, 0, 255), (300, 300, 400, 400))
    blurred = blur(with_parts.client, image, **asked)
    assert blurred.getpixel((302, 302)) != (0, 0, 255)
    assert (blurred.getpixel((48, 48)) != (255, 215, 255)) == bool(asked)
