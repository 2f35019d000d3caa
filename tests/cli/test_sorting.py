"""`closeup predict --sort` and `--crops`: the folders for labels."""

from pathlib import Path

import pytest
from PIL import Image

from closeup_cli.main import run
from support import cascades, deeper, photos
from support.folders import contents, put, write

BY_DETECTOR = ["--sort", "sorted", "--sort-by", "detector"]


def test_each_photo_is_copied_under_its_best_label(job):
    put("in/a.png", colour="blue")
    put("in/empty.png", colour=None)
    write("in/both.png", photos.painted((64, 64), blue=(0, 0, 16, 16), red=(32, 32, 64, 64)))
    before = contents("in")
    assert job("in", *BY_DETECTOR) == 0
    assert contents("in") == before
    assert contents("sorted") == {
        "blue/a.png": before["a.png"],
        "red/both.png": before["both.png"],
        "(none)/empty.png": before["empty.png"],
    }
    assert Path("sorted/blue/a.png").stat().st_mtime_ns == Path("in/a.png").stat().st_mtime_ns


@pytest.mark.parametrize(
    ("flags", "label"),
    [([], "level 0"), (["--sort-by", "red"], "level 255"), (["--classifiers", "red"], "level 255")],
)
def test_the_first_classifier_that_runs_is_the_default(job, flags, label):
    write("a.png", photos.painted((640, 480), red=(100, 200, 300, 400)))
    assert job("a.png", "--sort", "sorted", *flags) == 0
    assert list(contents("sorted")) == [f"{label}/a.png"]


@pytest.mark.parametrize("link", [[], ["--link"]])
def test_nothing_is_overwritten_and_a_second_run_adds_nothing(job, link):
    mine = write("sorted/red/a.png", b"mine").read_bytes()
    first, second = (put(f"in/{n}/a.png", 32 + 8 * n).read_bytes() for n in range(2))
    for _ in range(2):
        assert job("in", *BY_DETECTOR, *link) == 0
        assert contents("sorted") == {
            "red/a.png": mine,
            "red/a-2.png": first,
            "red/a-3.png": second,
        }
    assert Path("sorted/red/a-2.png").is_symlink() == bool(link)


def test_a_resumed_run_respects_corrections(job):
    flags = ["in", *BY_DETECTOR, "--out", "r.csv", "--resume", "--link"]
    for name in "ab":
        put(f"in/{name}.png")
    assert job(*flags) == 0
    Path("sorted/green").mkdir()
    Path("sorted/red/a.png").rename("sorted/green/a.png")
    put("in/b.png", 40, "blue")
    put("in/c.png")
    assert job(*flags) == 0
    assert set(contents("sorted")) == {"green/a.png", "blue/b.png", "red/c.png"}


def test_wrong_usage_writes_nothing(job, caplog):
    put("in/red/a.png")
    before = contents()
    assert job("in", "--sort", "in") == job("in", "--sort", "out", "--sort-by", "blue") == 1
    assert "--sort in holds photos of this job" in caplog.text
    assert "--sort-by must be one of: green, red, detector" in caplog.text
    assert contents() == before


@pytest.fixture(scope="module")
def with_parts(tmp_path_factory):
    config_file = deeper.write_config(tmp_path_factory.mktemp("deeper"))
    text = config_file.read_text().replace("[detector]", '[detector]\nif_empty = "photo"')
    config_file.write_text(text)
    with cascades.serve(cascades.build(config_file)) as served:
        yield served.server.grpc_url


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            ["--crops"],
            {"red/a.1": (320, 320), "blue badge/a.1.badge.1": (80, 40)}
            | {"(none)/b.1": (64, 32), "plate/b.1.plate.1": (44, 26)},
        ),
        (["--crops-by=colour", "--crops"], {"B/a.1.badge.1": (80, 40)}),
        (["--crops-by=code", "--crops"], {"R/a.1": (320, 320), "(none)/b.1": (64, 32)}),
        (["--sort-by=colour", "--sort"], {"B/a": (640, 480), "(none)/b": (64, 32)}),
        (["--sort-by=code", "--sort"], {"R/a": (640, 480), "(none)/b": (64, 32)}),
        (["--sort-by=detector", "--sort"], {"red/a": (640, 480), "(none)/b": (64, 32)}),
    ],
)
def test_parts_text_and_the_whole_photo(with_parts, tmp_path, monkeypatch, flags, expected):
    monkeypatch.chdir(tmp_path)
    write("in/a.png", photos.painted((640, 480), red=(40, 60, 360, 380), blue=(100, 120, 180, 160)))
    write("in/b.png", photos.encode(Image.new("RGB", (64, 32))))
    assert run(["predict", "in", "--url", with_parts, *flags, "out"]) == 0
    found = {
        name.removesuffix(".crop.jpg").removesuffix(".png"): Image.open(f"out/{name}").size
        for name in contents("out")
    }
    assert found == expected
