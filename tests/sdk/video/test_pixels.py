"""Frames come out as a player shows them."""

from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from closeup._sources.decoding import Video
from support import videos

COLOURS = np.array([(20, 20, 20), (128, 128, 128), (30, 30, 190), (60, 160, 30), (140, 160, 190)])
_BT2020 = 9


def first_frame(path):
    with closing(Video(str(path))) as video:
        return video.as_frame(*next(video.frames())).pixels


def stripes(values, width, height):
    return np.tile(np.repeat(values, width // len(values), axis=0), (height, 1, 1))


def colours_in(path):
    frame = first_frame(path)
    return frame[8, frame.shape[1] // 10 :: frame.shape[1] // 5].astype(int)


def encode(path, frame, **tags):
    with av.open(path, "w") as container:
        options = {"crf": "5", "preset": "ultrafast"}
        size = {"width": frame.width, "height": frame.height}
        stream = container.add_stream("libx264", 10, options, pix_fmt=frame.format.name, **size)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for number in range(2):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(("shape", "degrees"), [(2, 0), (Fraction(1, 2), 0), (2, 90)])
def test_anamorphic_video_gets_square_pixels(tmp_path, shape, degrees):
    stored = [videos.scene(red=(80, 0, 160, 240))] * 2
    options = {"settings": {"sample_aspect_ratio": Fraction(shape)}, "turned": {"degrees": degrees}}
    frame = first_frame(videos.write(tmp_path / "a.mp4", stored, **options))
    frame = np.rot90(frame, -degrees // 90)
    assert frame.shape == (240, 320 * shape, 3)
    red = np.flatnonzero(frame[100, :, 2] > 180)
    assert (red[0], red[-1]) == pytest.approx((80 * shape, 160 * shape), abs=3)


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [((1280, 720), "ITU709", 2), ((640, 480), "ITU601", 2), ((1280, 720), "ITU601", 6)],
)
def test_untagged_hd_video_is_bt709(tmp_path, size, matrix, tag):
    frame = av.VideoFrame.from_ndarray(stripes(COLOURS.astype(np.uint8), *size), "bgr24")
    frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG")
    path = encode(tmp_path / "a.mp4", frame, colorspace=tag)
    assert colours_in(path) == pytest.approx(COLOURS, abs=6)


def pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    scene = nits / 1000 * (nits / 1000 @ [[0.0593], [0.678], [0.2627]]) ** (-1 / 6)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


@pytest.mark.parametrize(("curve", "tag"), [(pq, 16), (hlg, 18)])
def test_hdr_is_tone_mapped(tmp_path, curve, tag):
    def through_hdr(nits):
        # ITU-R BT.2087's matrix, for BGR.
        wide = nits @ [[0.8956, 0.0114, 0.0433], [0.088, 0.9195, 0.3293], [0.0164, 0.0691, 0.6274]]
        signal = stripes((65535 * curve(wide)).round().astype(np.uint16), 160, 32)
        frame = av.VideoFrame.from_ndarray(signal, "bgr48le").reformat(
            format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG"
        )
        tags = {"color_trc": tag, "colorspace": _BT2020, "color_primaries": _BT2020}
        return colours_in(encode(tmp_path / "a.mp4", frame, **tags))

    # White is 203 cd/m² in HDR.
    assert through_hdr(203 * (COLOURS / 255) ** 2.4) == pytest.approx(COLOURS, abs=8)
    highlights = through_hdr(np.outer([100, 203, 300, 500, 1000], np.ones(3)))[:, 1]
    assert (np.diff(highlights) > 0).all()
    assert highlights[1] > 225
