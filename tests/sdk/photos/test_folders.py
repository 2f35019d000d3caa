"""Which files a job takes, how it accounts for the rest, and where it can't write."""

import io
import os
import subprocess
from pathlib import Path

import pytest

from closeup import Client, CloseupError
from support import photos
from support.folders import put, write

MP4 = b"\0\0\0\x20ftypisom\0\0\2\0isomiso2avc1mp41"


def pipe(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_a_large_file_is_judged_without_being_read(job, caplog, monkeypatch):
    put("a.png")
    starts = {"clip.mp4": MP4, "clip.jpg": MP4, "disk.iso": b"", "huge.jpg": photos.jpeg()}
    for name, start in starts.items():
        os.truncate(write(name, start), 2500 * 2**20)
    sent, causes, predict_many = [], [], Client.predict_many

    def watched(client, images, **options):
        sent.extend(images)
        return predict_many(client, [each for each in sent if each.name == "a.png"], **options)

    monkeypatch.setattr(Client, "predict_many", watched)
    assert job("a.png", "clip.mp4").ok
    assert sent == [Path("a.png")]
    sent.clear()
    assert not job("a.png", *starts, on_failure=lambda *pair: causes.append(pair)).ok
    assert sent == [Path("a.png")]
    assert causes == [
        (Path("clip.jpg"), "image_unrecognised: this file of 2,500 MiB is a video"),
        (Path("huge.jpg"), "file_too_large: no server takes a file of 2,500 MiB"),
    ]


def test_every_file_is_in_the_summary(job):
    put("in/a.png")
    assert job("in", crops="in/cut", draw="in", sort="in/sorted").ok
    for name in ("b.png", ".thumbnails/a.png", ".Trash-1000/files/a.png", "@eaDir/a.png"):
        put(f"in/{name}")
    write("in/cut.jpg", photos.cut_short())
    write("in/notes.txt", b"text")
    write("in/clip.mp4", MP4)

    summary = job("in")
    assert (summary.ok, list(summary.failed)) == (False, [Path("in/cut.jpg")])
    assert str(summary) == (
        "Files: 2 done, 1 failed, 1 skipped as not images, 1 skipped as videos, "
        "3 skipped as hidden, 5 skipped as Closeup's own."
    )
    assert sum(len(files) for _, _, files in os.walk("in")) == summary.files == 13


def test_what_a_search_passes_over_can_be_asked_for(job, files_of):
    put("in/.hidden/a.png")
    put("in/b.png")
    assert job("in/b.png", crops="in/cut", sort="in/sorted", sort_by="detector").ok
    assert sorted(files_of("in", "in/.hidden", "in/cut", "in/sorted")) == [
        *("in/.hidden/a.png", "in/b.png", "in/cut/red/b.1.crop.jpg", "in/sorted/red/b.png")
    ]


def test_each_photo_is_taken_once(files_of, monkeypatch, tmp_path):
    for name in ("a.png", "deeper/b.png", ".thumbnails/c.png"):
        put(f"in/{name}")
    pipe(monkeypatch, subprocess.check_output(["find", "in"]))
    overlapping = ["in", "in/deeper", "in/*.png", tmp_path / "in", "in/deeper/../a.png"]
    assert files_of("-") == files_of(*overlapping) == ["in/a.png", "in/deeper/b.png"]


def test_links_to_folders_are_followed_once(job, files_of):
    put("in/own/a.png")
    put("elsewhere/b.png")
    links = {
        "in/far": "../elsewhere",
        "in/again": "own",
        "in/own/up": "..",
        "elsewhere/back": "../in",
    }
    for link, target in links.items():
        Path(link).symlink_to(target)
    assert files_of("in") == ["in/far/b.png", "in/own/a.png"]

    Path("in/unmounted").symlink_to("../no disk")
    assert job("in").failed == {Path("in/unmounted"): "No such file or directory"}


def test_files_that_are_not_images_are_skipped_and_counted(job, files_of):
    write("notes.txt", b"not a photo")
    names = [str(put(each)) for each in ("[a].png", "a.png", "no suffix")]
    for paths in (["."], ["**/*"], [*names, "notes.txt"]):
        assert files_of(*paths) == names
        assert str(job(*paths)) == "Files: 3 done, 1 skipped as not images."
    assert not job("notes.txt").ok
    with pytest.raises(CloseupError, match="There is no file or folder"):
        job("*.jpg")


@pytest.mark.parametrize(
    ("piped", "names"),
    [
        (photos.jpeg(), ["-"]),
        (photos.encode(photos.canvas((46, 9)), "TIFF"), ["-"]),
        (b"a.png\n./a.png\n", ["a.png"]),
        (b"a.png\0", ["a.png"]),
        (b"a.png\ra.png\r", ["a.png"]),
        ("a.png \r\n\r\n".encode("utf-16"), ["a.png"]),
    ],
    ids=["a photo", "a tiff", "lines", "find -print0", "CR", "powershell"],
)
def test_standard_input(files_of, monkeypatch, piped, names):
    put("a.png")
    pipe(monkeypatch, piped)
    assert files_of("-", draw="out") == names
    assert len(list(Path("out").iterdir())) == 1


@pytest.mark.parametrize("name", ["clip.mp4", "no suffix", "recorder.dav", "-"])
def test_a_video_points_to_track(job, caplog, monkeypatch, name):
    pipe(monkeypatch, write(name, b"DHAV" if name.endswith("dav") else MP4).read_bytes())
    assert not job(name).ok
    assert "use `closeup track`" in caplog.text


def test_an_empty_list_of_paths(job, monkeypatch):
    pipe(monkeypatch, b"\n")
    with pytest.raises(CloseupError, match="Standard input is empty"):
        job("-")


@pytest.mark.parametrize("output", ["out", "draw", "crops", "sort"])
def test_a_destination_that_cannot_be_written_is_named(job, output):
    with pytest.raises(CloseupError, match=r"^Can't write to a.png/out.csv: Not a directory.$"):
        job(put("a.png"), **{output: "a.png/out.csv"})
