"""What is shown of a source's name."""

import re
import traceback

import pytest

from closeup import CloseupError
from closeup._sources import names
from closeup._sources.decoding import Video


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://admin:s3cret@cam:554/1", "rtsp://***@cam:554/1"),
        ("rtsp://admin:s3@c/r#e?t@cam/1", "rtsp://***@cam/1"),
        ("rtsp:/admin:s3cret@cam/1", "rtsp:/***@cam/1"),
        ("rtsp://admin:s3cret/1", "rtsp://***/1"),
        ("admin:s3cret@cam/1", "***@cam/1"),
        (
            "http://cam/v.cgi?user=a&pwd=s3&cret&size=2",
            "http://cam/v.cgi?user=***&pwd=***&***&size=2",
        ),
        ("http://cam/video?pwd=s3@cret", "http://***"),
        ("rtsp://cam/user=a_password=s3cret_channel=1", "rtsp://cam/***"),
        ("https://host/a.mp4?X-Amz-Signature=s3cret", "https://host/a.mp4?X-Amz-Signature=***"),
        ("https://host/index.m3u8?jwt=a.b.c", "https://host/index.m3u8?jwt=***"),
        ("https://host/index.m3u8?hdnts=exp=1~hmac=f", "https://host/index.m3u8?hdnts=***"),
        ("https://host/index.m3u8?czNjcmV0Cg==", "https://host/index.m3u8?***"),
        ("https://host/exp=1~hmac=f/9f8e7d.mp4", "https://host/***/***"),
        ("https://host/live/bob/secret/12.ts#key", "https://host/live/***/***/***"),
        ("srt://host:9000?streamid=#!::u=a,s=b", "srt://host:9000?streamid=***"),
        ("rtmp://host/live/garden", "rtmp://host/live/***"),
        ("rtmps://host/main", "rtmps://host/***"),
        ("rtsps://host:7441/aB3dE9xY?enableSrtp", "rtsps://host:7441/***?***"),
        ("cam/video?jwt=s3cret", "cam/video?jwt=***"),
    ],
)
def test_what_could_be_a_secret_is_not_shown(source, shown):
    assert names.shown(source) == shown


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://10.0.0.7:554/Streaming/Channels/101",
        "rtsp://[::1]/cam/realmonitor?channel=1&subtype=0",
        "rtsp://cam/h264Preview_01_main",
        "rtsp://cam/axis-media/media.amp?resolution=1280x720",
        "rtsp://recorder:8554/front_door",
        "https://host/videos/harbour_2025-06-01.mp4",
        "holidays/missing file.mp4",
        "0",
    ],
)
def test_usual_names_are_shown_whole(source):
    assert names.shown(source) == source


@pytest.mark.parametrize("scheme", ["rtsp", "rtsps", "http", "https", "rtmp", "srt", "unknown"])
def test_no_error_holds_a_secret(closed_port, scheme):
    url = f"{scheme}://user:s3cret@127.0.0.1:{closed_port}/live/s3cret?jwt=s3cret"
    with pytest.raises(CloseupError, match=re.escape(f"{scheme}://***@127.0.0.1")) as caught:
        Video(url)
    assert caught.value.__context__ is None
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_a_password_that_needs_escaping_gets_a_hint(closed_port):
    # FFmpeg takes what comes before the # for the host.
    with pytest.raises(CloseupError, match="write # as %23"):
        Video(f"rtsp://127.0.0.1:{closed_port}#s3cret@127.0.0.1/1")
    assert not names.has_a_raw_password("rtsp://admin:s3%23c@ret@cam:554/1?a=b")
