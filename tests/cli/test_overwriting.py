"""No verb replaces a file that it reads, or a photo or a video that Closeup did not write."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from PIL import Image

from closeup._jobs import reads
from closeup._outputs.guard import Outputs
from closeup_cli.main import run
from support import cascades
from support.folders import contents, put, write


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cascades.write_config(tmp_path)
    put("in/a.png")
    put("crops/level 0/a.png")
    write("in/clip.mp4", b"\0\0\0\x20ftypisom\0\0\2\0isomiso2avc1mp41")
    write("ca.csv", b"certificates")
    image = {"id": 1, "file_name": "a.png", "width": 32, "height": 32}
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 16, 16]}
    truth = {"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "red"}]}
    write("out/detector.json", json.dumps(truth).encode())
    write("labels/a.txt", b"0 0.25 0.25 0.5 0.5")
    for name in ("out/red.png", "out/bench.png", "out/confusion_red.png", "tuned.tune.png"):
        put(name)
    Path("linked").mkdir()
    for link, target in {
        "page.html": "closeup.toml",
        "r.csv.progress": "levels.txt",
        "linked/detector.json": "labels/a.txt",
        "linked/input.json": "closeup.toml",
    }.items():
        Path(link).hardlink_to(target)


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    "line",
    [
        "predict in --out levels.txt",
        "predict in --out closeup.toml --format csv",
        "predict in --out red.onnx --format csv",
        "predict in --out in/clip.mp4 --format csv",
        "predict in/a.png --out in/clip.mp4 --format csv",
        "track in/clip.mp4 --out ca.csv --ca-file ca.csv",
        "predict in --out r.csv",
        "predict in --report page.html",
        "eval in --coco out/detector.json --out out",
        "eval in --yolo labels --out linked",
        "eval crops --classifier red --out out",
        "check in --out out",
        "bench in --out out",
        "bench in --out linked --print-command",
        "tune in --out tuned.toml",
    ],
)
def test_it_is_refused_and_nothing_changes(line, caplog):
    before = contents()
    assert run([*line.split(), "--config", "closeup.toml"]) == 1
    assert "would overwrite" in caplog.text
    assert contents() == before


def test_all_that_a_cascade_reads_is_listed(tmp_path):
    cascades.write_config(tmp_path)
    model = onnx.load(tmp_path / "red.onnx")
    onnx.save(
        model,
        tmp_path / "red.onnx",
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    names = ["birds/tit/a.png", "photos/a.png", "vit/config.json", "decoder.py"]
    for name in (*names, "birds/notes.csv", "vit/results.json"):
        write(tmp_path / name, b"text")
    (config := tmp_path / "closeup.toml").write_text("""
        parts.plate = {model = "red.onnx", decoder = "decoder.py", calibration = "photos"}
        classifiers.kind = {model = "hf:vit", examples = "birds"}
    """)
    read = {each.relative_to(tmp_path).as_posix() for each in reads.of_cascade(config)}
    assert read == {*names, "closeup.toml", "red.onnx", "weights"}


def test_the_last_run_s_plot_is_not_taken_for_a_photo(tmp_path):
    photo, plot = put(tmp_path / "a.png"), tmp_path / "bench.png"
    Outputs().save_picture(Image.new("RGB", (8, 8)), [plot])
    assert reads.photos_apart_from([plot, photo], [tmp_path]) == [photo]
    assert reads.photos_apart_from([plot], [plot]) == [plot]


@pytest.mark.parametrize("shared", [[], ["--shared"]])
def test_a_build_keeps_what_it_reads_and_photos(paint_repository, tmp_path, caplog, shared):
    out = shutil.copytree(paint_repository, tmp_path / "models")
    config_file = cascades.write_config(tmp_path)
    build = ["build", f"--config={config_file}", f"--out={out}", *shared]
    photo = put(out / "closeup/1/sample.png")
    assert (run(build), photo.exists()) == (1, True)
    photo.unlink()

    inside = "models/closeup_network_red/1/model.onnx"
    config_file.write_text(config_file.read_text().replace("red.onnx", inside))
    assert run(build) == 1
    assert f"This build reads {tmp_path / inside}" in caplog.text
