"""The flags, the output and the exit status of `closeup bench`."""

import shlex
import subprocess
from pathlib import Path

import pytest

from closeup.throughput import perf_analyzer
from closeup_cli.main import parse, run
from support import photos


@pytest.fixture
def bench(paint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(photos.painted((320, 160), red=(80, 40, 160, 80)))
    return lambda *flags: run(["bench", "a.png", "--url", paint.server.grpc_url, *flags])


def test_it_prints_the_figures_and_saves_them(bench, capsys):
    assert bench("--concurrency", "2", "--requests", "6") == 0
    title, levels, models, verdict = capsys.readouterr().out.split("\n\n")
    assert title == "closeup: 1 photos, 1.0 objects each"
    assert [line.split()[0] for line in levels.splitlines()] == ["concurrency", "2"]
    assert "closeup_network_red" in models
    assert verdict.startswith("Bottleneck: ")
    assert sorted(x.name for x in Path("closeup-bench").iterdir()) == ["bench.json", "bench.png"]


def test_the_printed_command_runs(bench, paint, capsys):
    flags = ["--concurrency", "2", "--requests", "6", "--out", "it's; here"]
    before = paint.counts("network_red")
    assert bench("--print-command", *flags) == 0
    assert not (paint.counts("network_red") - before).any()

    name, *arguments = shlex.split(capsys.readouterr().out)
    said = subprocess.check_output([perf_analyzer.find(), *arguments], text=True)
    assert name == "perf_analyzer"
    assert "closeup_detector" in said
    assert (paint.counts("network_red") - before)[0] > 0


@pytest.mark.parametrize(
    ("text", "levels"), [("8, 1,8", [1, 8]), ("2:4", [2, 3, 4]), ("1:9:4", [1, 5, 9]), ("3", [3])]
)
def test_concurrency(text, levels):
    assert parse(["bench", ".", "--concurrency", text]).concurrency == levels


@pytest.mark.parametrize("text", ["0", "4:2", "1:4:0", "a", "1,,2", "1:2:3:4"])
def test_a_wrong_concurrency_is_a_usage_error(text):
    with pytest.raises(SystemExit, match="2"):
        parse(["bench", ".", "--concurrency", text])


def test_without_perf_analyzer(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(perf_analyzer, "NAME", "no_such_analyzer")
    (tmp_path / "a.jpg").touch()
    assert run(["bench", str(tmp_path)]) == 1
    assert "Run `make bench`" in caplog.text
