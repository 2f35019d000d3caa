"""Jobs with a progress file of format 2, begun by the command line of the release that wrote it.

The shared server answers them, and then the digest is changed, as the upgrade changes it.
"""

import json
import logging
from dataclasses import replace
from pathlib import Path

import pytest

from closeup import Cascade, Classification, Classifier, DetectedObject, Result
from closeup.photos import formats, progress_file, stored_objects
from closeup_cli.main import run
from support import folders, releases


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return releases.command_line("ae72fc0", tmp_path_factory.mktemp("released"))


@pytest.fixture
def begun(released, paint, tmp_path, monkeypatch, caplog):
    """Begins a job on two photos, adds a third, and returns a function that resumes the job."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)

    def begin(out, *flags):
        command = ["predict", "in", f"--url={paint.server.grpc_url}", f"--out={out}", *flags]
        for number in range(2):
            folders.put(f"in/{number}.png", 32 + 8 * number)
        released(*command)
        assert first_line(out)["format"] == 2
        progress = Path(f"{out}.progress")
        progress.write_text(progress.read_text().replace(first_line(out)["build"], "earlier"))
        folders.put("in/2.png", 48)
        return lambda *more: run([*command, "--resume", *more])

    return begin


def first_line(out):
    return json.loads(Path(f"{out}.progress").read_text().splitlines()[0])


@pytest.mark.parametrize("out", ["r.csv", "r.jsonl", "r.json", "r.txt"])
def test_its_job_goes_on_under_the_new_digest(begun, caplog, out):
    resume = begun(out, "--draw=drawn", "--crops=cut")
    before = Path(out).read_text().removesuffix("\n]\n")
    for last_line in ("Files: 1 done, 2 done before.", "Files: 3 done before."):
        assert (resume(), caplog.messages[-1]) == (0, last_line)
    assert caplog.text.count("2 of its results were confirmed") == 1
    assert Path(out).read_text().startswith(before)
    lines = Path(out).read_text().splitlines()
    assert [sum(f"in/{n}.png" in line for line in lines) for n in range(3)] == [1, 1, 1]
    assert first_line(out)["format"] == 3
    assert len(folders.contents("drawn")) == len(folders.contents("cut")) == 3


def test_another_cascade_is_refused_until_the_user_insists(begun, paint, caplog):
    """The job's parameter is taken out of its record, so its results are another cascade's."""
    begun("r.csv", "--top-k=2")
    progress = progress_file.path_for(Path("r.csv"))
    progress.write_text(progress.read_text().replace('{"top_k": 2}', "{}"))
    resume = ["predict", "in", f"--url={paint.server.grpc_url}", "--out=r.csv", "--resume"]
    before, build = folders.contents(), paint.client.describe().build
    assert (run(resume), folders.contents()) == (1, before)
    assert "0.png another result" in caplog.text
    assert f'set "build" to "{build}"' in caplog.text

    Path("in/0.png").unlink()
    Path("in/1.png").unlink()
    assert run(resume) == 1
    assert "none of its photos is left" in caplog.text

    progress.write_text(progress.read_text().replace("earlier", build))
    assert run(resume) == 0
    assert len(folders.rows("r.csv")) == 3


def found(label, score, box, kind="van", sure=0.5):
    answers = {"kind": [Classification(label=kind, class_id=0, score=sure)]}
    class_id = ["car", "truck"].index(label)
    return DetectedObject(
        box=box, label=label, class_id=class_id, score=score, classifications=answers
    )


CAR = found("car", 0.8049, (100.4, 50.0, 300.0, 150.0))
DOUBLE = found("truck", 0.31, (102.0, 51.0, 301.0, 152.0))
OTHER = found("truck", 0.31, (150.0, 50.0, 350.0, 150.0))


@pytest.mark.parametrize("name", ["table", "csv", "jsonl", "coco"])
@pytest.mark.parametrize(
    ("then", "now", "agree"),
    [
        ([CAR], [replace(CAR, score=0.8051, box=(100.6, 50.0, 300.0, 150.0))], True),
        ([CAR, DOUBLE], [CAR], True),
        ([], [], True),
        ([CAR, DOUBLE], [], False),
        ([CAR, OTHER], [CAR], False),
        ([CAR], [CAR, OTHER], False),
        ([CAR], [replace(CAR, score=0.83)], False),
        ([CAR], [replace(CAR, box=(103.0, 50.0, 300.0, 150.0))], False),
        ([CAR], [found("car", CAR.score, CAR.box, kind="pickup")], False),
        ([CAR], [found("car", CAR.score, CAR.box, sure=0.55)], False),
    ],
)
def test_only_last_digits_and_dropped_doubles_may_differ(name, then, now, agree):
    kind = Classifier(labels=["van"], classes=None, top_k=1, min_score=0)
    cascade = Cascade(name="", build="", labels=["car", "truck"], classifiers={"kind": kind})
    form = formats.choose(name, cascade, [])

    def stored(objects, build):
        result = Result(build=build, width=640, height=480, truncated=False, objects=objects)
        return stored_objects.parse(name, form.head, form.render(Path(build), result))

    pairs = stored_objects.pair(stored(then, "a"), stored(now, "b"))
    same = [stored_objects.is_same(a.answers, b.answers) for a, b in pairs or ()]
    assert (pairs is not None and all(same)) == agree
