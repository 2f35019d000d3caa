"""The site's file, and the mistakes in it that are named before anything starts."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from closeup import CloseupError
from closeup.watch import site
from support import sites

A = '[cameras.a]\nsource = "gate.mp4"\n'
ZONE = "zones.z = [[0, 0], [90, 0], [0, 90]]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cameras: is missing"),
        ("[cameras.a]\nfps = 5", "cameras.a.source: is missing"),
        ('[cameras]\nsource = "a.mp4"', "must be a table"),
        (A + "fsp = 5", "no key 'fsp'"),
        (A + "fps = 0", "cameras.a.fps"),
        (A + "fps = true", "cameras.a.fps"),
        (A + "lines.l = [0, 0, 9]", "an x and a y"),
        (A + "lines.l = [-1, 0, 90, 0]", "outside the frame"),
        (A + "lines.l = [0, 120, 640, 120]", "lines.l: the point 640, 120 lies outside"),
        (A + "zones.z = [[0, 0], [90, 0], [0, 241]]", "zones.z: the point 0, 241 .* 320x240"),
        (A + "zones.z = [[0, 0], [90, 90], [90, 0], [0, 90]]", "'z' crosses itself"),
        (A + "zones.z = [[0, 0], [0.9, 0], [0, 0.9]]", "in pixels"),
        (A + "zones.z = [[0, 0], [90, 0]]", "three or more"),
        (A + 'classes = ["gren"]', "did you mean 'green'"),
        (A + 'classifiers = ["blue"]', "no classifier 'blue'"),
        (A + ZONE + '[alerts.x]\nzone = "y"', "alerts.x.zone: there is no zone called 'y'"),
        (A + '[alerts.x]\ncameras = ["b"]', "no camera called 'b'"),
        (A + ZONE + A.replace(".a]", ".b]") + '[alerts.x]\ncameras = ["b"]\nzone = "z"', "of b"),
        (A + '[alerts.x]\nlabel = "rod"', "alerts.x.label: there is no label 'rod'"),
        (A + '[alerts.x]\nanswers.hat = "on"', "no classifier 'hat'"),
        (A + '[alerts.x]\nanswers.red = "level 256"', "no answer 'level 256'"),
        (A + 'classes = "red"\n[alerts.x]\nlabel = "green"', "could never fire"),
        (A + 'classifiers = []\n[alerts.x]\nanswers.red = "level 0"', "could never fire"),
        (
            '[cameras.a]\nsource = "rtsp://u:${NO_SUCH}@127.0.0.1/1"',
            "source: .* NO_SUCH is not set",
        ),
        ('[cameras.a]\nsource = "rtsp://u:${s3cret@127.0.0.1/1"', "a variable is written"),
        (A + '[send]\nwebhook = "example.com/s3cret"', "send.webhook: must be a http"),
        (A + '[send]\nmqtt = "mqtt://u:s3cret/x@127.0.0.1"', "send.mqtt: must be a mqtt"),
        (A + '[send]\nmqtt = "mqtt://u:s3cret@127.0.0.1/a/+"', "a topic can't hold"),
        (A + '[send]\nheaders.Key = "s3cret\\nX: y"', "printable ASCII"),
        (A + '[send]\nevents = ["alerts"]', "did you mean 'alert'"),
        ("format = 2\n" + A, "format"),
    ],
)
def test_a_mistake_is_named_and_nothing_starts(paint, text, message):
    with pytest.raises(CloseupError, match=message) as raised:
        next(paint.client.watch(sites.write(text), snapshots="snapshots"))
    assert "s3cret" not in str(raised.value)
    assert {each.name for each in Path().iterdir()} == {"site.toml", "gate.mp4"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_and_type_it(encoding):
    text = sites.GATE.replace('["red"]', '" red "').replace(
        "0, 120, 320, 120", "[0, 120], [320, 120]"
    )
    Path("sites").mkdir()
    Path("sites/a.toml").write_text(text.replace("\n", "\r\n"), encoding)
    (typed,) = site.load(Path("sites/a.toml"))[0].cameras.values()
    (clean,) = site.load(Path(sites.write()))[0].cameras.values()
    assert (typed.classes, typed.lines, typed.source) == (["red"], clean.lines, "sites/gate.mp4")


def test_a_password_may_hold_any_character(monkeypatch):
    monkeypatch.setenv("PASSWORD", password := "a/b#c?d@e:f%41 é")
    monkeypatch.setenv("HOST", "camera:554")
    loaded, secrets = site.load(
        Path(sites.write('cameras.a.source = "rtsp://u:${PASSWORD}@${HOST}/1"'))
    )
    url = urlsplit(source := loaded.cameras["a"].source)
    assert (unquote(url.password), url.hostname, url.port) == (password, "camera", 554)
    assert secrets.hide(f"{source} {password}") == "rtsp://u:***@***/1 ***"
    assert url.password not in repr(loaded)


@pytest.mark.parametrize("option", ["out", "outbox"])
@pytest.mark.parametrize("file", ["site.toml", "gate.mp4", "photo.jpg"])
def test_no_output_replaces_a_user_s_file(paint, option, file):
    Path("photo.jpg").write_bytes(b"\xff\xd8" + bytes(2000))
    events = paint.client.watch(sites.write(), **{option: file})
    before = Path(file).read_bytes()
    with pytest.raises(CloseupError, match=r"would overwrite|not a database"):
        next(events)
    assert Path(file).read_bytes() == before
