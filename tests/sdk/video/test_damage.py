"""A damaged recording gives every frame that it can, and then says what is lost."""

import re
from contextlib import closing

import av
import pytest

from closeup import CloseupError
from closeup._sources.decoding import Video
from support import videos

FRAMES = videos.noise(60)
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
_CLUSTER = bytes.fromhex("1f43b675")


def written(path, codec="libx264", times=None, **options):
    """Six seconds, with a key frame in each."""
    settings = {"gop_size": 10}
    return videos.write(path, FRAMES, times, codec, settings=settings, **options).read_bytes()


def read(path):
    """The frames' times, and the report if there is one."""
    times = []
    with closing(Video(str(path))) as video:
        try:
            times.extend(round(time, 3) for time, _ in video.frames())
        except CloseupError as error:
            if error.code != "video_damaged":
                raise
            return times, str(error)
    return times, None


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv", "ts"])
def test_a_cut_file_gives_the_frames_before_the_cut(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    file = written(path, movflags="faststart")
    path.write_bytes(file[: len(file) // 2])
    times, report = read(path)
    assert 20 < len(times) < 40
    assert f"{times[-1]:.1f} s" in report


@pytest.mark.parametrize("share", [0.3, 0.7])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv", "ts"])
def test_reading_goes_on_after_damage(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    file = bytearray(written(path, movflags="faststart"))
    start = int(share * len(file))
    file[start : start + 9000] = bytes(9000)
    path.write_bytes(file)
    times, report = read(path)
    assert len(times) >= 40
    assert times[-1] > 5.4
    start, end = map(float, re.search(r"from (\S+) to (\S+) s", report).groups())
    assert start - 0.3 <= 6 * share <= end + 0.3 < start + 2.6


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("cluster", [0, 2, -1])
def test_a_webm_file_that_lacks_a_cluster(tmp_path, cluster, is_live):
    path = tmp_path / "a.webm"
    file = bytearray(written(path, "libvpx", live=str(int(is_live))))
    start = [found.start() for found in re.finditer(_CLUSTER, file)][cluster]
    file[start : start + 200] = bytes(200)
    path.write_bytes(file)
    times, report = read(path)
    assert 40 <= len(times) < 60
    assert report


@pytest.mark.parametrize("into", [-2, 20, 3000])
@pytest.mark.parametrize(
    ("name", "codec", "options", "mark"),
    [("a.mp4", "libx264", _FRAGMENTS, b"moof"), ("a.webm", "libvpx", {"live": "1"}, _CLUSTER)],
)
def test_a_cut_file_that_states_no_length(tmp_path, name, codec, options, mark, into):
    file = written(path := tmp_path / name, codec, **options)
    path.write_bytes(file[: file.index(mark, len(file) // 2) + into])
    assert read(path)[1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"a.{suffix}", {}) for suffix in ("mp4", "mkv", "flv", "ts", "m2ts")),
        ("a.mp4", _FRAGMENTS),
        ("a.mkv", {"live": "1"}),
    ],
)
def test_a_camera_that_pauses_is_no_damage(tmp_path, name, options):
    times = [round(n / 10 + 3 * (n // 20) + 0.2 * (n // 7), 3) for n in range(60)]
    written(tmp_path / name, times=times, **options)
    assert read(tmp_path / name) == (times, None)


def test_a_recording_that_begins_between_key_frames_is_no_damage(tmp_path):
    written(tmp_path / "whole.ts")
    with av.open(tmp_path / "whole.ts") as whole, av.open(tmp_path / "a.ts", "w") as part:
        stream = part.add_stream_from_template(whole.streams.video[0])
        for packet in list(whole.demux())[3:-1]:
            packet.stream = stream
            part.mux(packet)
    times, report = read(tmp_path / "a.ts")
    assert (len(times), report) == (50, None)
