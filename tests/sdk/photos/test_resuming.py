"""A `PhotoJob` that resumes."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from closeup import CloseupError
from closeup.photos import PhotoJob, progress_file, results_file
from support import photos
from support.checks import until
from support.folders import contents, put, rows, widths, write

THREE = [("0.png", 32), ("1.png", 40), ("2.png", 48)]


@pytest.fixture
def three(job):
    for name, width in THREE:
        put(f"day/in/{name}", width)


@contextmanager
def interrupted(write):
    """Ctrl-C strikes in the middle of this write to the results or their record."""
    append, writes = results_file.append, itertools.count()

    def cut_short(file, content):
        if next(writes) == write:
            append(file, content[: len(content) // 2])
            raise KeyboardInterrupt
        append(file, content)

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(results_file, "append", cut_short)
        yield


EVENTS = st.one_of(
    st.tuples(st.just("Ctrl-C"), st.integers(0, 11)),
    st.tuples(st.sampled_from(["results cut", "record cut"]), st.floats(0, 1)),
    st.tuples(st.sampled_from(["photo", "blank photo"]), st.integers(0, 5)),
    st.tuples(st.sampled_from(["folder moved", "finished"]), st.none()),
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["r.jsonl", "r.csv", "r.json"]), st.integers(2, 9), st.lists(EVENTS, max_size=5)
)
def test_whatever_happens_each_photo_ends_with_its_one_result(
    job, tmp_path_factory, out, first_write, events
):
    sizes, folder, expected = itertools.count(32, 8), "in", {}
    arguments = {"out": out, "resume": True, "classifiers": "red"}

    def add(number, colour="red"):
        path = put(f"{folder}/{number}.png", width := next(sizes), colour)
        os.utime(path, (width, width))
        expected[path.name] = width if colour or out != "r.json" else None

    with chdir(tmp_path_factory.mktemp("job")):
        for number in range(4):
            add(number)
        for event, value in [("Ctrl-C", first_write), *events, ("finished", None)]:
            if event == "Ctrl-C":
                with interrupted(write=value):
                    job(folder, **arguments)
            elif event == "results cut":
                os.truncate(out, int(value * Path(out).stat().st_size))
            elif event == "record cut":
                # Its first line is written by renaming, so that is never cut.
                first, rest = progress_file.path_for(Path(out)).read_bytes().split(b"\n", 1)
                os.truncate(f"{out}.progress", len(first) + 1 + int(value * len(rest)))
            elif event == "folder moved":
                folder = Path(folder).rename(f"{folder}2").name
            elif event == "finished":
                assert job(folder, **arguments).ok
                assert widths(out) == sorted((x, y) for x, y in expected.items() if y)
            # A moved folder is known by its unchanged photos, so those must be the most.
            elif ("folder moved", None) not in events or f"{value}.png" not in expected:
                add(value, "red" if event == "photo" else None)


@pytest.mark.usefixtures("three")
@pytest.mark.parametrize(
    ("out", "edit"),
    [
        ("r.csv", lambda text: text.replace(b"\r\n", b",note\r\n")),
        ("r.csv", lambda text: text.replace(b"\r\n", b"\n")),
        ("r.csv", lambda text: text.replace(b",red,0,", b",cat,0,", 1)),
        ("r.csv", lambda text: text + b"total,3\r\n"),
        ("r.jsonl", lambda text: text.replace(b"\n", b"\r\n")),
        ("r.jsonl", lambda text: text.split(b"\n", 1)[1]),
        ("r.json", lambda text: text.replace(b", ", b",")),
    ],
    ids=["a column", "LF", "a cell", "a row more", "CRLF", "a row less", "compact"],
)
def test_edited_results_are_refused_and_nothing_changes(job, caplog, out, edit):
    assert job("day/in", out=out).ok
    Path(out).write_bytes(edit(Path(out).read_bytes()))
    put("day/in/3.png")
    before = contents()
    with pytest.raises(CloseupError, match=f"Can't resume {out}: it has changed since it was"):
        job("day/in", out=out, resume=True)
    assert contents() == before


@pytest.mark.usefixtures("three")
@pytest.mark.parametrize("out", ["r.csv", "{}/r.csv", "{}/in/r.csv"])
def test_a_moved_job_goes_on_with_its_new_and_replaced_photos(job, caplog, out):
    def run(day):
        return str(job(f"{day}/in", out=out.format(day), resume=True, draw=f"{day}/drawn"))

    assert run("day") == "Files: 3 done."
    Path("day").rename("moved")
    put("moved/in/1.png", 56)
    put("moved/in/3.png", 64)
    assert run("moved").startswith("Files: 2 done, 2 done before")
    assert widths(out.format("moved")) == [("0.png", 32), ("1.png", 56), THREE[2], ("3.png", 64)]
    assert len(contents("moved/drawn")) == 4


@pytest.mark.usefixtures("three")
def test_a_job_moved_by_tar_which_keeps_only_whole_seconds(job, caplog):
    assert job("day/in", out="r.csv").ok
    subprocess.run("tar -c --format=ustar -C day in | tar -x && rm -r day", shell=True, check=True)
    assert str(job("in", out="r.csv", resume=True)) == "Files: 3 done before."


@pytest.mark.usefixtures("three")
def test_another_way_to_the_same_photos(job, caplog, monkeypatch):
    assert job("day/in", out="r.csv").ok
    Path("link").symlink_to("day")
    monkeypatch.chdir("day/in")
    assert job("../../link/in/0.png", ".", out="../../r.csv", resume=True).done_before == 3


@pytest.mark.usefixtures("three")
def test_the_next_folder_with_the_same_names_is_not_taken_for_a_move(job, caplog):
    assert job("day/in", out="r.csv").ok
    shutil.rmtree("day")
    put("next/in/0.png", 56)
    assert job("next/in", out="r.csv", resume=True).ok
    assert widths("r.csv") == sorted([*THREE, ("0.png", 56)])
    assert "Keeping the results of 3 photos that this run lacks" in caplog.text


@pytest.mark.usefixtures("three")
def test_a_replaced_photo_loses_its_old_result_and_crop(job):
    arguments = {"out": "r.jsonl", "resume": True, "crops": "cut"}
    assert job("day/in", **arguments).ok
    put("day/in/0.png", 32, "blue")
    assert job("day/in", **arguments).ok
    assert [each["objects"][0]["label"] for each in rows("r.jsonl")] == ["red", "red", "blue"]
    assert set(contents("cut")) == {"blue/0.1.crop.jpg", "red/1.1.crop.jpg", "red/2.1.crop.jpg"}


@pytest.mark.usefixtures("three")
def test_a_record_of_a_newer_closeup_is_refused(job, caplog):
    assert job("day/in", out="r.csv").ok
    progress = Path("r.csv.progress")
    progress.write_text(progress.read_text().replace('"format": 3', '"format": 4'))
    with pytest.raises(CloseupError, match="a newer Closeup wrote it"):
        job("day/in", out="r.csv", resume=True)


@pytest.mark.usefixtures("three")
def test_an_unfinished_job_says_so_and_survives_a_run_without_resume(job, paint, caplog):
    first = PhotoJob("day/in", out="r.csv")
    with interrupted(write=5):
        first.run(paint.client)
    assert (first.summary.can_resume, str(first.summary)) == (True, "Files: 2 done, 1 still to do.")
    for _ in range(2):
        assert not first.run(paint.client).can_resume
    assert caplog.text.count("r.csv held an unfinished job") == 1
    assert widths("r.csv") == THREE
    resumed = job("day/in", out="r.unfinished-1.csv", resume=True)
    assert str(resumed) == "Files: 1 done, 2 done before."


@pytest.mark.usefixtures("three")
def test_a_second_run_is_refused_until_the_first_is_killed(job, paint):
    command = [sys.executable, "-m", "closeup", "predict", "day/in", "--out=r.csv"]
    Path("other name.csv").symlink_to("r.csv")
    with paint.holding(), subprocess.Popen([*command, "--url", paint.server.grpc_url]) as first:
        try:
            until(lambda: paint.metric("closeup_pixels_in_flight"))
            before = contents()
            for out, resume in (("r.csv", False), ("r.csv", True), ("other name.csv", False)):
                with pytest.raises(CloseupError, match="Another run is writing to"):
                    job("day/in", out=out, resume=resume)
            assert contents() == before
        finally:
            first.kill()
    assert job("day/in", out="r.csv", resume=True).ok
    assert widths("r.csv") == THREE
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv", "r.json"])
def test_a_run_cut_anywhere_resumes_to_the_same_file(job, name):
    for n in range(12):
        write(f"many/{n:02}.png", photos.crowd(n % 3)[0])
    arguments = {"out": name, "resume": True, "classifiers": "red", "concurrency": 1}
    out, progress = Path(name), Path(f"{name}.progress")
    assert job("many", **arguments).done == 12
    whole, lines = out.read_bytes(), progress.read_bytes()
    # The results ahead of the progress file, behind it, and nothing left to do.
    for kept, recorded in ((0.9, 0.8), (0.7, 1), (1, 1)):
        out.write_bytes(whole[: int(kept * len(whole))])
        progress.write_bytes(lines[: int(recorded * len(lines))])
        assert job("many", **arguments).done in (range(1, 6) if kept < 1 else [0])
        assert out.read_bytes() == whole
    if name == "r.json":
        assert len(json.loads(whole)) == 12


def test_no_resume_under_another_build_or_other_parameters(job, paint):
    photo = put("a.png")
    assert job(photo, out="r.jsonl", classes=["red"]).ok
    whole, progress = Path("r.jsonl").read_text(), Path("r.jsonl.progress")
    for same in ("red", ("red",), {"red"}):
        assert job(photo, out="r.jsonl", resume=True, classes=same, top_k=None).done_before == 1
    with pytest.raises(CloseupError, match="its parameters"):
        job(photo, out="r.jsonl", resume=True, top_k=2)
    progress.write_text(progress.read_text().replace(paint.predict(photo).build, "other"))
    with pytest.raises(CloseupError, match="its build was 'other'"):
        job(photo, out="r.jsonl", resume=True, classes="red")
    assert Path("r.jsonl").read_text() == whole


def test_a_resumed_run_keeps_its_pictures_and_makes_up_for_missing_ones(job):
    put("in/1/a.png", 640)
    arguments = {"out": "r.jsonl", "resume": True, "draw": "out", "crops": "cut"}
    blocker = write("cut/red", b"")
    assert list(job("in", **arguments).without_pictures) == [Path("in/1/a.png")]
    blocker.unlink()
    put("in/0/a.png", 30, None)
    assert job("in", **arguments).ok

    assert len(rows("r.jsonl")) == 2
    sizes = {path.name: Image.open(path).width for path in Path("out").iterdir()}
    assert sizes == {"a.closeup.jpg": 640, "a-2.closeup.jpg": 30}
    assert Path("cut/red/a.1.crop.jpg").is_file()
