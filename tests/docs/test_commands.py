"""Runs each `closeup` command of the README and the guides, in a folder like a reader's."""

import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image

from closeup_cli.main import parse, run
from support import manual, photos, videos

DESCRIBING_A_CASCADE = {"--config", "--find", "--examples", "--names", "--detector", "--tiles"}
DESCRIBING_A_CASCADE |= {"--index"}
FREE_PORTS = {
    "serve": ["--http-port", "0", "--grpc-port", "0", "--metrics-port", "0"],
    "web": ["--port", "0"],
}
LARGE_NETWORKS = {"--names", "--find", "index", "search", "--index"}
SLOW = [pytest.mark.slow, pytest.mark.timeout(1800)]
BIRDS = {"goldfinch": "011", "jay": "017", "robin": "015"}


def commands():
    for page in manual.GUIDES:
        for script in manual.blocks(page, "sh"):
            for words in manual.command_lines(script):
                marks = SLOW * (not LARGE_NETWORKS.isdisjoint(words) or words[0] == "tune")
                # tests/sdk/video has streams of its own.
                if not any(word == "0" or "rtsp://" in word for word in words):
                    yield pytest.param(
                        page, words, id=f"{page.stem}: {' '.join(words)}", marks=marks
                    )


def put(photo, *places):
    for place in places:
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, place)


@pytest.fixture(scope="module")
def files(data, models, tmp_path_factory):
    """All that the guides name."""
    root = tmp_path_factory.mktemp("reader")
    for species, number in BIRDS.items():
        (photo,) = data.glob(f"imagenet/{number}_*")
        put(photo, root / f"photos/{species}.jpg", root / f"birds/{species}/1.jpg")
        Image.open(photo).transpose(Image.FLIP_LEFT_RIGHT).save(root / f"birds/{species}/2.jpg")
    (root / "flowers").symlink_to("birds")
    names = ["photo", "extra", "aerial", "monday/1", "tuesday/1", "archive/May/IMG_1"]
    put(data / "dog.jpg", *(root / f"{name}.jpg" for name in names))
    put(data / "plates/K73519.jpg", root / "cars/1.jpg")
    videos.write(root / "road.mp4", [photos.upright((data / "dog.jpg").read_bytes())] * 4)
    (root / "site.toml").write_text('cameras.gate.source = "road.mp4"')

    put(data / "dog.jpg", root / "pets/images/val/dog.jpg", root / "crops/bare/1.jpg")
    put(root / "photos/jay.jpg", root / "crops/helmet/1.jpg")
    (root / "pets/labels/val").mkdir(parents=True)
    (root / "pets/labels/val/dog.txt").write_text("16 0.3 0.65 0.25 0.58")
    for photo in sorted(data.glob("coco/images/*"))[:5]:
        put(photo, root / "photos" / photo.name)
    shutil.copy(data / "coco/instances.json", root)

    shutil.copytree(manual.ROOT / "examples", root / "examples")
    for name in ("plates_640.onnx", "ppocr_v4_rec.onnx"):
        (root / "examples/plates" / name).symlink_to(models(name))
    (root / "yolox_nano_2021.onnx").symlink_to(models("yolox_nano_2021.onnx"))
    (root / "detector.onnx").symlink_to(models("yolov8n_int8.onnx"))
    manual.helmet_classifier(root / "helmet.onnx")
    return root


@pytest.fixture(scope="module")
def library(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    assert run(["index", str(data / "dog.jpg"), "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def folder(files, data, tmp_path, monkeypatch, page, words, request):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    if words[0] != "init":
        # A page without a closeup.toml of its own goes on from "Your own models".
        pages = (page, manual.ROOT / "docs/your-models.md")
        tables = (text for each in pages for text in manual.blocks(each, "toml"))
        (tmp_path / "closeup.toml").write_text(next(tables))
    if {"index", "search", "--index"} & set(words):
        shutil.rmtree("photos")
        put(data / "dog.jpg", tmp_path / "photos/dog.jpg")
        put("road.mp4", tmp_path / "clips/road.mp4")
        if words[0] != "index":
            shutil.copytree(request.getfixturevalue("library"), "library")
    if words[0] == "tune":
        for number, photo in enumerate(data.glob("coco/images/*")):
            put(photo, tmp_path / "photos" / photo.name)
            put(photo, tmp_path / "crops" / ("bare", "helmet")[number % 2] / photo.name)
    config_file = getattr(parse(words), "config", None)
    if config_file and not config_file.exists():
        shutil.copy("closeup.toml", config_file)
    return tmp_path


@pytest.mark.parametrize(("page", "words"), list(commands()))
def test_command(folder, default_server, page, words, capsys, monkeypatch):
    verb, url = words[0], default_server.grpc_url
    # Nothing is written outside the folder.
    words = [each.lstrip("/").replace("grpc://localhost:8001", url) for each in words]
    if verb in ("predict", "track", "watch", "web") and not {*DESCRIBING_A_CASCADE, "--url"} & set(
        words
    ):
        words += ["--url", url]
    words = ["0" if verb == "watch" and each.isdecimal() else each for each in words]
    if verb in FREE_PORTS:
        serve_until_ready([*words, *FREE_PORTS[verb]])
        return
    (folder / "list").write_text("archive/May/IMG_1.jpg\n")
    with (folder / "list").open() as paths:
        monkeypatch.setattr(sys, "stdin", paths)
        assert run(words) == 0

    flags = vars(parse(words))
    written = [x for key in ("out", "draw", "crops", "sort", "report") if (x := flags.get(key))]
    assert all((folder / each).exists() for each in written)
    assert written or capsys.readouterr().out


def serve_until_ready(words):
    command = [sys.executable, "-m", "closeup", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        first_line = server.stdout.readline()
        server.send_signal(signal.SIGTERM)
    assert "Ctrl-C stops it" in first_line
    assert server.returncode == 0
