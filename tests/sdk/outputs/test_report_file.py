"""When a report is written, and what it says that it lacks."""

from pathlib import Path

import pytest

from closeup import CloseupError
from closeup._outputs.report import report_file
from closeup._outputs.report.gallery import Origin
from support.folders import put, write


def test_a_resumed_run_says_what_it_leaves_out(job):
    def resumed():
        assert job("in", out="all.csv", resume=True, report="report.html").ok
        return Path("report.html").read_text()

    put("in/a.png")
    first = resumed()
    assert "in/a.png" in first
    assert "left out" not in first
    assert resumed() == first
    put("in/b.png")
    second = resumed()
    assert "in/b.png" in second
    assert "left out here: 1." in second


def test_an_interrupted_run_with_lost_photos_and_many_failures(tmp_path):
    failures = {f"{number}.jpg": "image_empty" for number in range(250)}

    def run():
        with report_file.writing(tmp_path / "report.html", failures) as report:
            report.add(Origin("gone.jpg"), [], (tmp_path / "gone.jpg").open)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run()
    (text,) = (each.read_text() for each in tmp_path.iterdir())
    for words in ("stopped early", "could not be opened here: 1.", "199.jpg", "50 more not shown"):
        assert words in text


@pytest.mark.parametrize("name", ["a.jpg", "", "folder.html"])
def test_only_an_html_file_can_be_named(job, name):
    Path("folder.html").mkdir()
    with pytest.raises(ValueError, match=r"ends in \.html"):
        job("b.jpg", report=name)


def test_a_place_that_can_t_be_written_fails_before_any_photo(job):
    with pytest.raises(CloseupError, match=r"Can't write to a\.png"):
        job(put("a.png"), report="a.png/report.html", on_result=lambda *_: pytest.fail("sent"))


def test_a_refused_run_keeps_the_earlier_report(job):
    report = write("report.html", b"earlier")
    with pytest.raises(CloseupError, match="purple"):
        job(put("a.png"), classes="purple", report=report)
    assert report.read_bytes() == b"earlier"
