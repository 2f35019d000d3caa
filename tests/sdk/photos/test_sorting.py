"""The folders for labels, of sorted photos and of crops."""

from pathlib import Path

import pytest
from PIL import Image

from closeup import CloseupError, DetectedObject
from closeup._outputs.crops import CropFolder
from closeup._outputs.guard import Outputs
from support import cascades, deeper, photos
from support.folders import contents, pictures, put, write

BY_DETECTOR = {"sort": "sorted", "sort_by": "detector"}


def test_each_photo_is_copied_under_its_best_label(job):
    put("in/a.png", colour="blue")
    put("in/empty.png", colour=None)
    write("in/both.png", photos.painted((64, 64), blue=(0, 0, 16, 16), red=(32, 32, 64, 64)))
    before = contents("in")
    assert job("in", **BY_DETECTOR).ok
    assert contents("in") == before
    assert pictures("sorted") == {
        "blue/a.png": before["a.png"],
        "red/both.png": before["both.png"],
        "(none)/empty.png": before["empty.png"],
    }
    assert Path("sorted/blue/a.png").stat().st_mtime_ns == Path("in/a.png").stat().st_mtime_ns


@pytest.mark.parametrize(
    ("arguments", "label"),
    [({}, "level 0"), ({"sort_by": "red"}, "level 255"), ({"classifiers": "red"}, "level 255")],
)
def test_the_first_classifier_that_runs_is_the_default(job, arguments, label):
    write("a.png", photos.painted((640, 480), red=(100, 200, 300, 400)))
    assert job("a.png", sort="sorted", **arguments).ok
    assert list(pictures("sorted")) == [f"{label}/a.png"]


@pytest.mark.parametrize("link", [False, True])
def test_nothing_is_overwritten_and_a_second_run_adds_nothing(job, link):
    mine = write("sorted/red/a.png", b"mine").read_bytes()
    first, second = (put(f"in/{n}/a.png", 32 + 8 * n).read_bytes() for n in range(2))
    for _ in range(2):
        assert job("in", **BY_DETECTOR, link=link).ok
        assert pictures("sorted") == {
            "red/a.png": mine,
            "red/a-2.png": first,
            "red/a-3.png": second,
        }
    assert Path("sorted/red/a-2.png").is_symlink() == link


def test_a_resumed_run_respects_corrections(job):
    arguments = {**BY_DETECTOR, "out": "r.csv", "resume": True, "link": True}
    for name in "ab":
        put(f"in/{name}.png")
    assert job("in", **arguments).ok
    Path("sorted/green").mkdir()
    Path("sorted/red/a.png").rename("sorted/green/a.png")
    put("in/b.png", 40, "blue")
    put("in/c.png")
    assert job("in", **arguments).ok
    assert set(pictures("sorted")) == {"green/a.png", "blue/b.png", "red/c.png"}


@pytest.mark.parametrize("link", [False, True])
def test_sorting_again_moves_its_own_copies_and_no_others(job, link):
    for name in ("a", "corrected", "edited"):
        write(f"in/{name}.png", photos.painted((640, 480), red=(100, 200, 300, 400)))
    assert job("in", **BY_DETECTOR, link=link).ok
    write("sorted/favourites/a.png", Path("in/a.png").read_bytes())
    Path("sorted/red/corrected.png").rename("sorted/favourites/corrected.png")
    Path("sorted/red/edited.png").unlink()
    put("sorted/red/edited.png")
    mine = {"favourites/a.png", "favourites/corrected.png", "red/edited.png"}

    assert job("in", sort="sorted", sort_by="red", link=link).ok
    assert set(pictures("sorted")) == mine | {f"level 255/{x}" for x in contents("in")}

    # The user says that the first label was right.
    Path("sorted/level 255/a.png").rename("sorted/red/a.png")
    assert job("in/a.png", sort="sorted", sort_by="green", link=link).ok
    assert {"red/a.png", "level 0/a.png"} <= set(pictures("sorted"))


@pytest.mark.parametrize("link", [False, True])
def test_a_copy_that_the_run_reads_stays(job, link):
    put("a.png")
    assert job("a.png", **BY_DETECTOR, link=link).ok
    assert job("sorted/red/a.png", sort="sorted", link=link).ok
    assert Path("sorted/red/a.png").is_file()


def test_a_crop_moves_to_its_new_label_unless_the_user_has_moved_it(tmp_path):
    def save(label, *names):
        folder = CropFolder(tmp_path, None, Outputs())
        found = DetectedObject(
            box=(0, 0, 4, 4), label=label, class_id=0, score=1, classifications={}
        )
        for name in names:
            assert folder.is_free(name, Path(name))
            folder.save(Image.new("RGB", (4, 4)), found, Path(name), name, "1", label)

    save("tit", "a", "b")
    (tmp_path / "wren").mkdir()
    (tmp_path / "tit/b.1.crop.jpg").rename(tmp_path / "wren/b.1.crop.jpg")
    save("robin", "a", "b")
    assert set(contents(tmp_path)) == {f"{x}.1.crop.jpg" for x in ("robin/a", "robin/b", "wren/b")}


def test_wrong_usage_writes_nothing(job, caplog):
    put("in/red/a.png")
    before = contents()
    with pytest.raises(CloseupError, match="--sort in holds photos of this job"):
        job("in", sort="in")
    with pytest.raises(CloseupError, match="--sort-by must be one of: green, red, detector"):
        job("in", sort="out", sort_by="blue")
    assert contents() == before


@pytest.fixture(scope="module")
def with_parts(tmp_path_factory):
    config_file = deeper.write_config(tmp_path_factory.mktemp("deeper"))
    text = config_file.read_text().replace("[detector]", '[detector]\nif_empty = "photo"')
    config_file.write_text(text)
    with cascades.serve(cascades.build(config_file)) as served:
        yield served.client


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            {"crops": "out"},
            {"red/a.1": (320, 320), "blue badge/a.1.badge.1": (80, 40)}
            | {"(none)/b.1": (64, 32), "plate/b.1.plate.1": (44, 26)},
        ),
        ({"crops_by": "colour", "crops": "out"}, {"B/a.1.badge.1": (80, 40)}),
        ({"crops_by": "code", "crops": "out"}, {"R/a.1": (320, 320), "(none)/b.1": (64, 32)}),
        ({"sort_by": "colour", "sort": "out"}, {"B/a": (640, 480), "(none)/b": (64, 32)}),
        ({"sort_by": "code", "sort": "out"}, {"R/a": (640, 480), "(none)/b": (64, 32)}),
        ({"sort_by": "detector", "sort": "out"}, {"red/a": (640, 480), "(none)/b": (64, 32)}),
    ],
)
def test_parts_text_and_the_whole_photo(job, with_parts, arguments, expected):
    write("in/a.png", photos.painted((640, 480), red=(40, 60, 360, 380), blue=(100, 120, 180, 160)))
    write("in/b.png", photos.encode(Image.new("RGB", (64, 32))))
    assert job("in", server=with_parts, **arguments).ok
    found = {
        name.removesuffix(".crop.jpg").removesuffix(".png"): Image.open(f"out/{name}").size
        for name in pictures("out")
    }
    assert found == expected
