"""What happens to a data set over time: corrections, further runs, kills and mistakes."""

import errno
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from closeup import CloseupError
from closeup._images import picture_of
from closeup._outputs import destinations
from closeup.photos import PhotoJob
from closeup.photos.dataset import files, journal
from closeup.photos.dataset.pictures import portable
from closeup_cli.main import run
from support import photos
from support.folders import contents, pictures, put, widths, write

FORMATS = ["yolo", "coco", "label-studio"]


def labelled(dataset, form):
    """The width of each labelled picture by its name. No picture lacks labels or has them twice."""
    dataset = Path(dataset)
    if form == "coco":
        document = json.loads((dataset / "annotations.json").read_text())
        names = [each["file_name"] for each in document["images"]]
        assert len(document["annotations"]) == len(names)
    else:
        lines = (dataset / "train.txt").read_text() + (dataset / "val.txt").read_text()
        names = [Path(each).name for each in lines.split()]
    if form == "yolo":
        assert sorted(contents(dataset / "labels")) == sorted(x[:-3] + "txt" for x in names)
    if form == "label-studio":
        tasks = [x for each in dataset.glob("tasks*.json") for x in json.loads(each.read_text())]
        assert sorted(Path(x["data"]["image"]).name for x in tasks) == sorted(names)
    assert sorted(contents(dataset / "images")) == sorted(names)
    return {name: Image.open(dataset / "images" / name).width for name in names}


def test_the_command_writes_what_ultralytics_documents(job, paint):
    write("in/a.png", photo := photos.painted((640, 480), green=(160, 120, 480, 240)))
    put("in/empty.png", colour=None)
    words = ["predict", "in", "--dataset", "set", "--url", paint.server.grpc_url]
    assert run([*words, "--classes", "Blue", "--classes", "green"]) == 0
    assert pictures("set") == {
        "data.yaml": b"train: train.txt\nval: val.txt\nnames:\n  0: green\n  1: blue\n",
        "train.txt": b"./images/a.png\n",
        "val.txt": b"./images/empty.png\n",
        "images/a.png": photo,
        "images/empty.png": Path("in/empty.png").read_bytes(),
        "labels/a.txt": b"0 0.5 0.375 0.5 0.25\n",
        "labels/empty.txt": b"",
    }


@pytest.mark.parametrize("form", FORMATS)
def test_each_photo_gets_a_name_of_its_own_and_a_copy_gets_none(job, form, caplog):
    names = ["1/a.png", "2/A.png", "2/a.jpg", "3/classes.png", "3/x\n?#.é.png"]
    for number, name in enumerate(names):
        put(f"in/{name}", 32 + 2 * number)
    put("in/4/copy.png", 32)
    assert job("in", dataset="set", dataset_format=form).ok
    odd = "x_.png" if form == "label-studio" else "x_é.png"
    expected = {"a.png": 32, "A-2.png": 34, "a-3.png": 36, "classes-2.png": 38, odd: 40}
    assert labelled("set", form) == expected
    assert "exact copies of others: 1." in caplog.text


@pytest.mark.parametrize("resume", [False, True])
def test_corrections_outlive_any_later_run(job, resume):
    for number, name in enumerate("abc"):
        put(f"in/{name}.png", 32 + 2 * number)
    job("in", dataset="set")
    write("set/labels/a.txt", b"1 0.5 0.5 0.1 0.1")
    write("set/data.yaml", b"# Mine\nnames: [cone, tile, blue, green, red]\n")
    write("set/train.txt", b"./images/a.png")
    for removed in ("labels/b.txt", "labels/c.txt", "images/c.png"):
        Path("set", removed).unlink()
    write("set/images/d.jpg", b"mine")
    before = pictures("set")

    shutil.copytree("in", "moved", copy_function=shutil.copy)
    Path("set").rename("other")
    put("moved/d.png", 64)
    put("in/a.png", 66)
    assert job("moved", "in", dataset="other", resume=resume, min_score=0.5).ok
    after = pictures("other")
    assert (
        after.pop("train.txt")
        == before.pop("train.txt") + b"\n./images/d-2.png\n./images/a-2.png\n"
    )
    assert after.items() >= before.items()
    added = {"images/d-2.png", "labels/d-2.txt", "images/a-2.png", "labels/a-2.txt"}
    assert after.keys() - before.keys() == added
    assert after["labels/d-2.txt"].startswith(b"4 ")


def test_coco_s_file_keeps_what_was_edited_even_during_the_run(job):
    def edit(*_):
        document = json.loads(file.read_text())
        document["images"], document["mine"] = [], "é"
        document["annotations"][0] |= {"id": "7", "attributes": {"occluded": True}}
        document["categories"][0]["id"] = 90
        edited.update(document)
        file.write_text(json.dumps(document, ensure_ascii=False))

    file, edited = Path("set/annotations.json"), {}
    job(put("in/a.png"), dataset="set", dataset_format="coco")
    job(put("in/b.png", 40), dataset="set", dataset_format="coco", on_result=edit)
    document = json.loads(file.read_text())
    assert document["images"].pop() == {"id": 2, "file_name": "b.png", "width": 40, "height": 32}
    assert document["annotations"].pop().items() >= {"id": 8, "category_id": 90}.items()
    assert document == edited


def test_label_studio_gets_the_new_tasks_in_a_new_file(job):
    for name, width in (("a", 32), ("b", 40), ("b", 40)):
        job(put(f"in/{name}.png", width).parent, dataset="set", dataset_format="label-studio")
    assert sorted(x.name for x in Path("set").glob("tasks*")) == ["tasks-2.json", "tasks.json"]
    assert labelled("set", "label-studio") == {"a.png": 32, "b.png": 40}


def test_resuming_sends_only_what_an_output_lacks(files_of):
    put("in/a.png")
    assert files_of("in", out="r.csv") == ["in/a.png"]
    assert files_of("in", out="r.csv", resume=True, dataset="set") == ["in/a.png"]
    put("in/b.png", 40)
    assert files_of("in", resume=True, dataset="set") == ["in/b.png"]
    assert files_of("in", out="r.csv", resume=True, dataset="set") == ["in/b.png"]
    assert files_of("in", out="r.csv", resume=True, dataset="set") == []

    subprocess.run("rm -r set/*", shell=True, check=True)
    assert len(files_of("in", out="r.csv", resume=True, dataset="set")) == 2
    assert labelled("set", "yolo") == dict(widths("r.csv")) == {"a.png": 32, "b.png": 40}
    assert len(widths("r.csv")) == 2


@pytest.mark.parametrize(
    "form", ["yolo", *(pytest.param(x, marks=pytest.mark.slow) for x in FORMATS[1:])]
)
def test_a_disk_that_fills_at_any_step_loses_and_doubles_nothing(job, form):
    def failing(function):
        def call(*arguments):
            if next(steps) >= last:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments)

        return call

    put("in/a.png"), put("in/b/a.png", 40)
    for last in itertools.count():
        steps, options = itertools.count(), {"dataset": f"{last}", "dataset_format": form}
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in ((files, "create"), (files, "append_line"), (shutil, "move")):
                patch.setattr(owner, name, failing(getattr(owner, name)))
            try:
                job("in", classifiers=[], **options)
                break
            except destinations.DestinationError as error:
                assert "No space left" in str(error)  # noqa: PT017
        assert job("in", resume=True, classifiers=[], **options).ok
        assert labelled(f"{last}", form) == {"a.png": 32, "a-2.png": 40}
        assert [x.name for x in Path(f"{last}").glob(".*")] == [journal.FILE_NAME]
    assert last > 6


_KILLED = """
import os, sys
from closeup import Client
from closeup.photos import PhotoJob
def stop(photo, result):
    if photo.stem == "b":
        print(flush=True), input(), os.kill(os.getpid(), 9)
PhotoJob("in", dataset="set", dataset_format="coco").run(Client(sys.argv[1]), on_result=stop)
"""


def test_a_second_run_is_refused_and_after_a_kill_goes_on(files_of, paint):
    for number, name in enumerate("abc"):
        put(f"in/{name}.png", 32 + 2 * number)
    command = [sys.executable, "-c", _KILLED, paint.server.grpc_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(CloseupError, match="Another run is writing"):
            files_of("in", dataset="set", dataset_format="coco")
        first.communicate(b"\n")
    assert first.returncode == -9
    assert files_of("in", dataset="set", dataset_format="coco", resume=True) == ["in/c.png"]
    assert labelled("set", "coco") == {"a.png": 32, "b.png": 34, "c.png": 36}


def test_an_interrupted_run_leaves_a_whole_data_set(job, paint):
    def interrupt(*_):
        raise KeyboardInterrupt

    put("in/a.png"), put("in/b.png", 40)
    stopped = PhotoJob("in", dataset="set", dataset_format="coco")
    with pytest.raises(KeyboardInterrupt):
        stopped.run(paint.client, on_result=interrupt)
    assert stopped.summary.can_resume
    assert labelled("set", "coco") == {"a.png": 32}


def test_a_data_set_among_the_photos_is_not_read_as_photos(files_of):
    write("in/a.bmp", photos.encode(photos.canvas((32, 32)), "BMP"))
    for paths in ("in", "in", "in/**/*.*"):
        assert files_of(paths, dataset="in/set") == ["in/a.bmp"]
    assert list(contents("in/set/images")) == ["a.png"]


def test_a_photo_with_more_objects_than_were_reported_waits_for_a_higher_limit(job):
    crowd = write("in/crowd.png", photos.crowd(5)[0])
    put("in/a.png")
    summary = job("in", dataset="set", max_objects=4)
    assert not summary.ok
    assert "Raise --max-objects" in summary.without_pictures[crowd]
    assert list(labelled("set", "yolo")) == ["a.png"]
    assert job("in", dataset="set", resume=True).done == 1
    assert len(Path("set/labels/crowd.txt").read_text().splitlines()) == 5


@pytest.mark.parametrize(
    ("change", "paths", "options", "message"),
    [
        ("", "in", {"dataset_format": "coco"}, "holds yolo, and this job gives coco"),
        ("", "in", {"dataset_by": "green"}, "has no class 'level 0'"),
        ("", "in", {"dataset_by": "blue"}, "This job runs: green, red"),
        ("", "in", {"dataset_by": "red", "classifiers": "none"}, "This job runs: none"),
        ("", "in", {"out": "set/labels/a.txt"}, "lies in --dataset"),
        ("", "set/images", {}, "The photos are those of --dataset"),
        ("", "set", {}, "holds photos of this job"),
        ("rm -r set/labels", "in", {}, "labels is missing"),
        ("rm set/.closeup*", "in", {}, "no record that Closeup wrote it"),
        ("echo '{\"format\": 2}' > set/.closeup-dataset.jsonl", "in", {}, "a newer Closeup"),
        ("echo 'names: [' > set/data.yaml", "in", {}, "Can't read the classes"),
    ],
)
def test_a_run_that_does_not_fit_changes_nothing(job, change, paths, options, message):
    job(put("in/a.png"), dataset="set", out="r.csv")
    put("in/b.png", 40)
    subprocess.run(change, shell=True, check=True)
    before = contents()
    with pytest.raises(CloseupError, match=message):
        job(paths, **{"dataset": "set", "out": "r.csv", **options})
    assert contents() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset_by": "a"}, "--dataset-by needs --dataset"),
        ({"dataset": "a", "dataset_format": "voc"}, "one of yolo, coco, label-studio"),
        ({"dataset": "a", "blur": "b"}, "shows what --blur hides"),
    ],
)
def test_arguments_that_do_not_go_together(arguments, message):
    with pytest.raises(ValueError, match=message):
        PhotoJob("in", **arguments)


def test_a_photo_that_changes_meanwhile_gets_no_stale_labels(job):
    put("in/a.png"), put("in/b.png", 40)
    summary = job("in", dataset="set", on_result=lambda *_: put("in/b.png", 40, "blue"))
    assert "has changed" in summary.without_pictures[Path("in/b.png")]
    assert list(labelled("set", "yolo")) == ["a.png"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_the_box_fits_whether_or_not_a_tool_reads_exif(job, kind):
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        picture = photos.canvas((128, 96), red=(16, 16, 64, 48))
        write(f"in/{orientation}.{kind}", photos.encode(picture, kind, exif=exif))
    assert job("in", dataset="set", classifiers=[]).done == 8
    for path in Path("set/images").iterdir():
        pixels = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        assert np.array_equal(pixels, cv2.imread(str(path)))
        assert Image.open(path).getexif().get(0x0112, 1) == 1
        x, y, width, height = cv2.boundingRect(np.uint8(pixels[..., 2] > 180))
        box = np.loadtxt(f"set/labels/{path.stem}.txt")[1:] * (pixels.shape[1::-1] * 2)
        assert box == pytest.approx([x + width / 2, y + height / 2, width, height], abs=2)


@pytest.mark.parametrize("pattern", ["heic/hopper*", pytest.param("*/*", marks=pytest.mark.slow)])
def test_opencv_sees_what_the_detector_saw_in_any_format(job, data, pattern):
    def compare(photo, result):
        file = photo.read_bytes()
        picture, suffix = portable(file, result)
        seen = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        assert Image.open(write(f"picture{suffix}", picture)).format in ("JPEG", "PNG", "MPO")
        assert seen.shape == (result.height, result.width, 3), photo
        assert np.abs(seen - np.asarray(picture_of(file), np.int16)).mean() < 4, photo

    assert job(data / "formats" / pattern, classifiers=[], on_result=compare).ok
