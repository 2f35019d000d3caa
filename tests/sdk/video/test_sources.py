"""Files, URLs and arrays as frames. No server is needed."""

import signal
from contextlib import closing

import av
import numpy as np
import pytest
from PIL import Image

from closeup import CloseupError
from closeup._sources import decoding, sources
from support import photos, videos

NOISE = videos.noise(60)


def frames_of(source, fps=None, rgb=False):
    return sources.opened(source, fps, rgb, lambda: False).frames


def times_of(source, fps=None):
    return [round(each.time, 3) for each in frames_of(source, fps)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_times_come_from_the_timestamps(tmp_path, suffix):
    times = [2, 2.04, 2.5, 2.53, 5, 5.1]
    path = videos.write(tmp_path / f"a:b %d.{suffix}", NOISE[:6], times)
    assert times_of(path) == [0, 0.04, 0.5, 0.53, 3, 3.1]
    assert times_of(path, fps=2) == [0, 0.5, 3]


def test_times_rise_without_timestamps_and_across_a_join(tmp_path):
    assert times_of(videos.write(tmp_path / "a.h264", NOISE[:4])) == [0, 0.1, 0.2, 0.3]
    (tmp_path / "b.ts").write_bytes(2 * videos.write(tmp_path / "a.ts", NOISE[:32]).read_bytes())
    assert times_of(tmp_path / "b.ts") == [number / 10 for number in range(64)]


@pytest.mark.parametrize("starts", [(500, 0), (30, 0), (0, 2.7), (0, 500), (95_442, 0)])
def test_times_go_on_when_the_clock_of_a_transport_stream_is_set(tmp_path, starts):
    times = ([start + n / 10 for n in range(32)] for start in starts)
    pieces = [videos.write(tmp_path / "a.ts", NOISE[:32], each).read_bytes() for each in times]
    (tmp_path / "b.ts").write_bytes(b"".join(pieces))
    assert times_of(tmp_path / "b.ts") == [number / 10 for number in range(64)]


def test_a_file_url_is_that_file(tmp_path):
    path = videos.write(tmp_path / "a b.mp4", NOISE[:2])
    for name in (path.as_uri(), f"file://{path}", f"file:{path}"):
        assert times_of(name) == [0, 0.1]


def test_frames_keep_the_size_of_the_first(tmp_path):
    large = videos.scene(red=(160, 120, 320, 240))
    pieces = [videos.write(tmp_path / f"{n}.ts", [large[::n, ::n].copy()] * 20) for n in (1, 2)]
    (tmp_path / "a.ts").write_bytes(b"".join(each.read_bytes() for each in pieces))
    frames = list(frames_of(tmp_path / "a.ts"))
    assert len(frames) == 40
    assert np.abs(frames[-1].pixels - large.astype(int)).mean() < 5


def test_a_camera_whose_clock_leaps_and_whose_picture_stops(monkeypatch):
    port, times = videos.free_port(), []
    url = f"rtsp://user:s3cret@127.0.0.1:{port}/faulty"
    with videos.camera(port, "rtsp"), closing(decoding.Video(url)) as video:
        monkeypatch.setattr(decoding, "_SILENT_SECONDS", 2)
        with pytest.raises(CloseupError, match="its picture has stopped"):
            times.extend(time for time, _ in video.frames())
    assert len(times) > 20
    assert times == pytest.approx([n / videos.CAMERA_FPS for n in range(len(times))], abs=0.05)


def test_a_camera_that_hangs_is_given_up_after_one_timeout(monkeypatch):
    port = videos.free_port()
    url = f"rtsp://user:s3cret@127.0.0.1:{port}/live"
    monkeypatch.setattr(decoding, "_SILENT_SECONDS", 3)
    with videos.camera(port, "rtsp") as camera, closing(decoding.Video(url)) as video:
        camera.send_signal(signal.SIGSTOP)
        with pytest.raises(CloseupError, match="its picture has stopped"):
            list(video.frames())


def test_colours_that_can_t_be_converted_are_that_file_s_fault(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        options = {"x264-params": "colormatrix=YCgCo"}
        stream = container.add_stream("libx264", 10, options, width=64, height=48)
        for pixels in [*map(av.VideoFrame.from_ndarray, NOISE[:2]), None]:
            container.mux(stream.encode(pixels))
    with pytest.raises(CloseupError, match=r"video_unreadable: .* colours of .*a.mkv"):
        _ = next(frames_of(tmp_path / "a.mkv")).pixels


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phone_s_rotation_is_applied(tmp_path, turns, hflip):
    stored = videos.scene(red=(0, 0, 80, 40), green=(240, 0, 320, 40))
    turned = {"degrees": 90 * turns, "hflip": hflip}
    first, _ = frames_of(videos.write(tmp_path / "a.mp4", [stored] * 2, turned=turned))
    expected = np.rot90(stored, turns)[:, :: -1 if hflip else 1]
    assert first.pixels.shape == expected.shape
    assert np.array_equal(first.pixels > 200, expected > 200)


def cut(file):
    return file[: len(file) // 2]


def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        pictures = container.add_stream("mpeg4", 10, width=64, height=48)
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        for pixels in NOISE[:5]:
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(pixels)))
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), np.int16), "s16", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux([*sound.encode(samples), *pictures.encode(None)])
    assert len(times_of(tmp_path / "a.mkv")) == 5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", photos.jpeg(), "is a photo"),
        ("a.txt", b"Some words.\n" * 500, "holds no video"),
        ("a.mp4", b"", "can't be opened"),
    ],
    ids=["photo", "text", "empty"],
)
def test_what_is_no_video_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CloseupError, match=f"video_unreadable: .*{name} {cause}"):
        next(frames_of(tmp_path / name))


def test_a_cut_file_whose_index_comes_last(tmp_path):
    path = videos.write(tmp_path / "a.mp4", NOISE)
    path.write_bytes(cut(path.read_bytes()))
    with pytest.raises(CloseupError, match=r"cut short .* index is missing"):
        frames_of(path)


def test_images_become_bgr_copies():
    bgr, rgb = NOISE[0], NOISE[0][..., ::-1]
    frames = [*frames_of([bgr, Image.fromarray(rgb)]), *frames_of([rgb], rgb=True)]
    for each in frames:
        assert np.array_equal(each.pixels, bgr)
        assert not np.shares_memory(each.pixels, bgr)


def test_the_times_of_images():
    assert times_of(NOISE[:3], fps=5) == [0, 0.2, 0.4]
    assert times_of(zip([7, 7.05, 8], NOISE, strict=False), fps=5) == [7, 8]
    with pytest.raises(TypeError, match="in that order"):
        times_of([(NOISE[0], 1)])
    for times in ([1, 1], [True, True], [float("nan")]):
        with pytest.raises(ValueError, match="times must be seconds that rise"):
            times_of(zip(times, NOISE, strict=False))
