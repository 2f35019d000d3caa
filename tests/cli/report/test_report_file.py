"""When a report is written, and what it says that it lacks."""

from pathlib import Path

import pytest

from closeup_cli.main import parse
from closeup_cli.predict import report_file
from closeup_cli.report.gallery import Source
from support.folders import put, write


@pytest.mark.parametrize("name", ["a.jpg", "", "folder.html"])
def test_only_an_html_file_can_be_named(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("folder.html").mkdir()
    with pytest.raises(SystemExit, match="2"):
        parse(["predict", "--report", name, "b.jpg"])
    assert "ends in .html" in capsys.readouterr().err


def test_a_place_that_can_t_be_written_fails_before_any_photo(job, caplog, capsys):
    put("a.png")
    assert job("a.png", "--report", "a.png/report.html") == 1
    assert "Can't write to a.png" in caplog.text
    assert not capsys.readouterr().out


def test_a_refused_run_keeps_the_earlier_report(job):
    put("a.png")
    report = write("report.html", b"earlier")
    assert job("a.png", "--classes", "purple", "--report", "report.html") == 1
    assert report.read_bytes() == b"earlier"


def test_a_resumed_run_says_what_it_leaves_out(job):
    def resumed():
        assert job("in", "--out", "all.csv", "--resume", "--report", "report.html") == 0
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
    def run():
        with report_file.written(tmp_path / "report.html") as report:
            report.add(Source("gone.jpg"), [], (tmp_path / "gone.jpg").open)
            for number in range(250):
                report.fail(f"{number}.jpg", "image_empty")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run()
    (text,) = (each.read_text() for each in tmp_path.iterdir())
    for words in ("stopped early", "could not be opened here: 1.", "199.jpg", "50 more not shown"):
        assert words in text
