"""Recordings and cameras behind a URL: TLS, HLS, and connections that drop."""

import itertools
from contextlib import closing

import pytest
import trustme

from closeup import CloseupError
from closeup._sources.decoding import Video
from support import videos
from support.file_server import serving, tls_context

COUNT = 30
OURS, THEIRS = trustme.CA(), trustme.CA()


@pytest.fixture
def folder(tmp_path):
    for name in ("a.mp4", "a.mkv", "a.ts"):
        videos.write(tmp_path / name, videos.noise(COUNT))
    write_playlist(tmp_path / "a.m3u8")
    OURS.cert_pem.write_to_path(tmp_path / "ca.pem")
    return tmp_path


def write_playlist(path, **options):
    """With a segment for each second."""
    options |= {"hls_time": "1", "hls_playlist_type": "vod"}
    videos.write(path, videos.noise(COUNT), settings={"gop_size": 10}, **options)


def count(url, ca_file=None):
    with closing(Video(url, ca_file)) as video:
        assert not video.is_live
        return len(list(video.frames()))


def secure(folder, authority=OURS, name="127.0.0.1"):
    return serving(folder, tls_context(authority.issue_cert(name)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.m3u8"])
def test_a_server_gets_no_request_until_it_is_trusted(folder, name):
    with secure(folder) as server:
        server.needs_password = True
        url = f"{server.url}/{name}".replace("//", "//user:s3cret@")
        with pytest.raises(CloseupError, match=r"certificate is not trusted .* --ca-file"):
            count(url)
        assert server.requests == []
        assert count(url, folder / "ca.pem") == COUNT


def test_the_system_s_authorities_are_trusted_beside_the_given_ones(folder, monkeypatch):
    THEIRS.cert_pem.write_to_path(folder / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "system.pem"))
    with secure(folder, THEIRS) as server:
        assert count(f"{server.url}/a.mp4") == COUNT
        assert count(f"{server.url}/a.m3u8", folder / "ca.pem") == COUNT


@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_another_name_passes_only_in_the_very_certificate_that_was_given(folder, name):
    certificate = OURS.issue_cert("camera.example")
    certificate.cert_chain_pems[0].write_to_path(folder / "camera.pem")
    with serving(folder, tls_context(certificate)) as server:
        with pytest.raises(CloseupError, match=r"not trusted .*mismatch"):
            count(f"{server.url}/{name}", folder / "ca.pem")
        assert server.requests == []
        assert count(f"{server.url}/{name}", folder / "camera.pem") == COUNT


@pytest.mark.parametrize("is_secure", [False, True])
@pytest.mark.parametrize("way", ["redirect", "playlist", "segment", "moved segment", "key"])
def test_no_way_leads_to_an_untrusted_server(folder, way, is_secure):
    with secure(folder) if is_secure else serving(folder) as first, secure(folder, THEIRS) as other:
        text = (folder / "a.m3u8").read_text()
        key = f'#EXT-X-KEY:METHOD=AES-128,URI="{other.url}/key"\n#EXTINF'
        first.redirects = {"/redirect": f"{other.url}/a.mp4", "/moved.ts": f"{other.url}/a1.ts"}
        playlists = {
            "playlist": f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{other.url}/a.m3u8\n",
            "segment": text.replace("a1.ts", f"{other.url}/a1.ts"),
            "moved segment": text.replace("a1.ts", "moved.ts"),
            "key": text.replace("#EXTINF", key, 1),
        }
        (folder / "b.m3u8").write_text(playlists.get(way, ""))
        with pytest.raises(CloseupError, match="trusted"):
            count(f"{first.url}/{'b.m3u8' if way in playlists else way}", folder / "ca.pem")
    assert first.requests
    assert other.requests == []


def test_a_camera_with_rtsps(tmp_path):
    port, certificate = videos.free_port(), OURS.issue_cert("camera.example")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "secret.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "camera.pem")
    OURS.cert_pem.write_to_path(tmp_path / "ca.pem")
    url = f"rtsps://user:s3cret@127.0.0.1:{port}/live"
    with videos.camera(port, "rtsp", tmp_path / "secret.pem"):
        for ca_file in (None, tmp_path / "ca.pem"):
            with pytest.raises(CloseupError, match="certificate is not trusted"):
                Video(url, ca_file)
        with closing(Video(url, tmp_path / "camera.pem")) as video:
            assert len(list(itertools.islice(video.frames(), 3))) == 3


def test_rtmps_is_checked_too(folder):
    with secure(folder) as server, pytest.raises(CloseupError, match="certificate is not trusted"):
        Video(server.url.replace("https", "rtmps") + "/live/key")


@pytest.mark.parametrize(
    "options",
    [
        {"hls_segment_type": "fmp4"},
        {"hls_flags": "single_file"},
        {"hls_key_info_file": "key.txt"},
        {"master_pl_name": "master.m3u8"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_kinds_of_playlist_behind_a_redirect(tmp_path, monkeypatch, options):
    (tmp_path / "far").mkdir()
    monkeypatch.chdir(tmp_path / "far")
    (tmp_path / "far/key").write_bytes(bytes(range(16)))
    (tmp_path / "far/key.txt").write_text("key\nkey\n")
    write_playlist(tmp_path / "far/a.m3u8", **options)
    with serving(tmp_path) as server:
        server.redirects = {"/a.m3u8": f"/far/{options.get('master_pl_name', 'a.m3u8')}"}
        assert count(f"{server.url}/a.m3u8") == COUNT


def test_a_playlist_can_t_name_a_local_file(folder):
    text = (folder / "a.m3u8").read_text().replace("a1.ts", (folder / "a1.ts").as_uri())
    (folder / "a.m3u8").write_text(text)
    with serving(folder) as server, pytest.raises(CloseupError, match="video_damaged"):
        count(f"{server.url}/a.m3u8")


@pytest.mark.parametrize(("name", "dropped"), [("a.mkv",) * 2, ("a.mp4",) * 2, ("a.m3u8", "a1.ts")])
def test_a_recording_resumes_when_its_connection_drops(folder, name, dropped):
    with serving(folder) as server:
        server.drops = [f"/{dropped}"] * 2
        assert count(f"{server.url}/{name}") == COUNT
    assert server.drops == []


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(
    ("number", "report"), [(0, "lacks 1.0 s"), (1, "from 0.9 to 2.0 s"), (2, "lacks 1.0 s")]
)
def test_a_missing_segment_is_reported_after_the_others(folder, number, report, is_remote):
    (folder / f"a{number}.ts").unlink()
    frames = []
    with serving(folder) as server:
        with closing(Video(f"{server.url if is_remote else folder}/a.m3u8")) as video:
            with pytest.raises(CloseupError, match=f"video_damaged: .* {report}.*(404|is missing)"):
                frames.extend(video.frames())
    assert len(frames) == COUNT - 10
