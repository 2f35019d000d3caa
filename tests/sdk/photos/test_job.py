"""What a `PhotoJob` reports and writes."""

import base64
import csv
import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from closeup import Cascade, Client, InvalidRequestError, LocalServer, Progress, Result
from closeup._outputs.guard import OverwriteError
from closeup.photos import PhotoJob, formats
from closeup_server.networks import coco
from support import photos
from support.folders import contents, put, write

PHOTO = photos.painted((640, 480), red=(100, 200, 300, 400))


def test_it_reports_in_order_and_prints_nothing(job, paint, capfd):
    names = [write(f"many/deeper/{n:02}.PNG", photos.crowd(20 - n)[0]) for n in range(20)]
    cut, last = write("cut.jpg", photos.cut_short()), write("a.png", PHOTO)
    results, failures, steps, texts = {}, {}, [], []
    callbacks = {"on_result": results.__setitem__, "on_failure": failures.__setitem__}
    callbacks |= {"on_progress": steps.append, "on_text": texts.append}
    summary = job("many", cut, last, format="jsonl", **callbacks)

    assert list(results) == [*names, last]
    assert [len(each.objects) for each in results.values()] == [*range(20, 0, -1), 1]
    assert failures == summary.failed
    assert failures[cut].startswith("image_truncated: ")
    assert [each.done for each in steps] == list(range(1, 23))
    assert steps[-1] == Progress("", 22, 22, "photos", has_ended=True)
    *_, line = "".join(texts).splitlines()
    assert json.loads(line) == {"file": "a.png", **paint.predict(PHOTO).to_dict()}
    assert capfd.readouterr() == ("", "")


def test_it_leaves_the_caller_s_client_as_it_was(job, paint):
    with Client(paint.server.http_url) as client:
        assert job(put("a.png"), server=client).ok
        assert (client.predict("a.png").labels, client._core._is_patient) == (["red"], False)


@pytest.mark.parametrize(
    ("paths", "arguments", "message"),
    [
        ("", {}, "a path is empty"),
        ([], {}, "a path is empty"),
        ("a", {"link": True}, "--link needs --sort"),
        ("a", {"out": "a.xlsx"}, "give --format"),
        ("a", {"format": "xml"}, "format must be"),
        ("a", {"report": "a.jpg"}, "ends in .html"),
        ("a", {"concurrency": 0}, "concurrency must be"),
    ],
)
def test_wrong_arguments_are_refused_at_once(paths, arguments, message):
    with pytest.raises(ValueError, match=message):
        PhotoJob(paths, **arguments)


def test_a_mistyped_parameter(job):
    with pytest.raises(TypeError, match="clases"):
        job(put("a.png"), clases="red")


def test_a_classifier_may_be_called_none(job, paint, monkeypatch):
    cascade = paint.client.describe()
    named = replace(cascade, classifiers={"none": cascade.classifiers["red"]})
    assert job(put("a.png"), classifiers="none").ok
    monkeypatch.setattr(Client, "describe", lambda _: named)
    # The server, which has no such classifier, shows that the name was sent.
    with pytest.raises(InvalidRequestError, match=r"parameter_invalid.*'none'"):
        job("a.png", classifiers="none")


def test_pictures_overwrite_neither_inputs_nor_each_other(job):
    write("a.png", PHOTO)
    write("b/a.png", photos.painted((50, 40)))
    mine = write("a.closeup.jpg", photos.jpeg())
    assert job("a.png", "b/a.png", mine, draw=".").ok
    assert mine.read_bytes() == photos.jpeg()
    with Image.open("a-2.closeup.jpg") as first, Image.open("a-3.closeup.jpg") as second:
        assert (first.size, second.size) == ((640, 480), (50, 40))
        # The outline is drawn around the box; its inside is left alone.
        assert first.getpixel((200, 400))[1] > 150
        assert first.getpixel((200, 300)) == pytest.approx((255, 0, 0), abs=3)


def test_a_second_run_does_not_take_its_own_pictures_for_photos(files_of):
    put("a.png")
    assert files_of(".", draw=".") == files_of(".", draw=".") == ["a.png"]


def test_a_picture_that_cannot_be_drawn_keeps_its_result(job):
    photo, results = write("a.b64", base64.b64encode(PHOTO)), {}
    Path("loop").symlink_to("loop")
    summary = job(photo, "loop", draw="out", on_result=results.__setitem__)
    assert (results[photo].labels, summary.ok) == (["red"], False)
    assert summary.without_pictures[photo].startswith("no picture was drawn")


def test_a_csv_keeps_names_as_text(job):
    name = '=cmd|"x", é\n.png'
    write(name, photos.painted((30, 20)))
    assert job(write("a.png", PHOTO), name, top_k=2, out="out/results.csv").ok
    with Path("out/results.csv").open(encoding="utf-8-sig", newline="") as file:
        found, nothing = csv.DictReader(file)

    cells = [found[key] for key in ("file", "label", "x1", "y2", "red.label")]
    assert cells == ["a.png", "red", "100.0", "400.0", "level 255"]
    assert [each["class_id"] for each in json.loads(found["red.more"])] == [254]
    assert (nothing["file"], nothing["width"], nothing["red.more"]) == (f"'{name}", "30", "")


def test_coco_results_have_coco_s_own_ids(paint):
    document = paint.predict(PHOTO).to_dict()
    document["objects"][0]["class_id"] = 79
    paths = list(map(Path, ["000139.jpg", "a/7.jpg", "b/7.jpg"]))
    cascade = Cascade(name="", build="", labels=list(coco.LABELS), classifiers={})
    form = formats.choose("coco", cascade, paths)
    entries = [json.loads(form.render(path, Result.from_dict(document))) for path in paths]
    assert [each["image_id"] for each in entries] == [139, "a/7.jpg", "b/7.jpg"]
    assert (entries[0]["category_id"], entries[0]["bbox"]) == (90, [100, 200, 200, 200])


def test_crops_go_into_a_folder_for_each_label(job, files_of):
    write("a.png", PHOTO)
    write("b/a.png", photos.painted((64, 64), blue=(0, 0, 8, 16)))
    for where in (".", ".", "**/*.*g"):
        assert files_of(where, crops="cut") == ["a.png", "b/a.png"]
    assert job("a.png", crops="cut", crops_by="red").ok
    assert {str(x): Image.open(x).size for x in Path("cut").glob("*/*")} == {
        "cut/red/a.1.crop.jpg": (200, 200),
        "cut/blue/a-2.1.crop.jpg": (8, 16),
        "cut/level 255/a.1.crop.jpg": (200, 200),
    }


def test_no_output_is_written_through_a_link_to_an_input(job):
    photo = write("a.png", PHOTO)
    Path("out").mkdir()
    Path("out/a.closeup.jpg").hardlink_to("a.png")
    Path("out/results.csv").symlink_to("../a.png")
    assert job(photo, draw="out").ok
    with pytest.raises(OverwriteError):
        job(photo, out="out/results.csv")
    assert photo.read_bytes() == PHOTO


def test_the_files_of_a_local_cascade_are_kept(job, paint, paint_config, monkeypatch):
    labels = paint_config.with_name("levels.txt")
    server = LocalServer(paint_config)
    monkeypatch.setattr(LocalServer, "start", lambda _: nullcontext(paint.server))
    with server.connect() as client:
        for each in (server, client):
            with pytest.raises(OverwriteError, match="a file that this run reads"):
                job(put("a.png"), server=each, out=labels)


@pytest.mark.parametrize("outputs", [["draw"], ["crops"], ["draw", "crops"]])
def test_two_jobs_share_a_folder(job, outputs):
    arguments = dict.fromkeys(outputs, "out")
    put("monday/a.png", 32)
    put("tuesday/a.png", 48, "blue")
    assert job("monday", **arguments).ok
    first = contents("out")
    for day in ("tuesday", "tuesday", "monday"):
        assert job(day, **arguments).ok
        assert first.items() < contents("out").items()
        assert set(contents("out")) - set(first) == {
            name.replace("a.", "a-2.").replace("red", "blue") for name in first
        }


def test_a_photo_with_a_name_like_closeup_s_is_kept(job):
    put("a.png")
    mine = [write(x, photos.jpeg()) for x in ("out/a.closeup.jpg", "out/red/a-2.1.crop.jpg")]
    assert job("a.png", draw="out", crops="out").ok
    assert [each.read_bytes() for each in mine] == [photos.jpeg()] * 2
    assert {"a-3.closeup.jpg", "red/a-3.1.crop.jpg"} < set(contents("out"))


def test_a_changed_photo_does_not_remove_another_job_s_picture(job):
    arguments = {"draw": "out", "out": "r.csv", "resume": True}
    put("monday/a.png")
    put("tuesday/a.png", 48)
    assert job("monday", **arguments).ok
    shutil.rmtree("out")
    put("monday/a.png", 64)
    assert job("tuesday", draw="out").ok
    assert job("monday", **arguments).ok
    assert sorted(Image.open(each).width for each in Path("out").iterdir()) == [48, 64]
