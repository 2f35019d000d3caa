"""The one rule for all that Closeup writes."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import pytest
from PIL import Image

from closeup._outputs.guard import MP4_METADATA, Outputs, OverwriteError, origin
from support import photos

PICTURE = Image.new("RGB", (8, 8))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_video(name, metadata, options=None):
    with av.open(name, "w", "mp4", options) as container:
        container.metadata.update(metadata)
        stream = container.add_stream("libx264", width=16, height=16)
        container.mux([*stream.encode(av.VideoFrame(16, 16, "yuv420p")), *stream.encode(None)])


@pytest.mark.parametrize(
    "read", ["a b.txt", "link", "hard", "sub/../a b.txt", "file:a b.txt", "file://{}/a%20b.txt"]
)
def test_a_file_that_is_read_is_kept_under_any_name(tmp_path, read):
    Path("a b.txt").write_text("labels")
    Path("link").symlink_to("a b.txt")
    Path("hard").hardlink_to("a b.txt")
    Path("sub").mkdir()
    for name in ("a b.txt", "link", "hard"):
        Outputs([None, "rtsp://camera/1", "missing"]).check(Path(name))
        with pytest.raises(OverwriteError, match="that this run reads"):
            Outputs([read.format(tmp_path)]).check(Path(name))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "PPM"])
def test_a_photo_is_kept_whatever_its_name(kind):
    Path("r.csv").write_bytes(photos.encode(Image.new("RGB", (64, 64), "white"), kind))
    with pytest.raises(OverwriteError, match="lacks Closeup's mark"):
        Outputs().check(Path("r.csv"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_earlier_text_may_be_replaced_but_not_twice_in_one_run(encoding):
    Path("r.csv").write_text("file,label\r\ncafé.jpg,dog\r\n", encoding)
    Outputs().check(Path("r.csv"), Path("new.csv"), None)
    with pytest.raises(OverwriteError, match="Two outputs"):
        Outputs().check(Path("new.csv"), Path("new.csv").absolute())


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_only_its_own_video_may_be_replaced(options):
    write_video("own.mp4", MP4_METADATA, options)
    Outputs().check(Path("own.mp4"))
    with av.open("own.mp4") as container:
        # FFmpeg passes on the tags of what it converts.
        write_video("edited.mp4", container.metadata, options)
    Path("cut.mp4").write_bytes(Path("edited.mp4").read_bytes()[:45])
    Path("broken.mp4").write_text("all that is left")
    for name in ("edited.mp4", "cut.mp4", "broken.mp4"):
        with pytest.raises(OverwriteError):
            Outputs().check(Path(name))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_picture_replaces_only_the_same_photo_s(suffix):
    names = [Path(f"{number}.{suffix}") for number in range(4)]
    PICTURE.save(names[0])
    a, b = origin(Path("a/1.jpg")), origin(Path("b/1.jpg"))
    assert [Outputs().save_picture(PICTURE, names, x).stem for x in (a, b, a)] == ["1", "2", "1"]
    assert Outputs([names[1]]).save_picture(PICTURE, names, a).stem == "3"
    with pytest.raises(OverwriteError):
        Outputs().save_picture(PICTURE, names, origin("another"))
    assert sorted(Path().iterdir()) == names


def test_runs_side_by_side_take_different_names():
    def save(number):
        names = (Path(f"{n}.jpg") for n in itertools.count())
        return Outputs().save_picture(PICTURE.copy(), names, origin(str(number)))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(save, range(16)))) == 16
