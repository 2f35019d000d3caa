"""What `closeup bench` concludes from its measurements."""

import pytest

from closeup_cli.bench import advice, perf_analyzer
from closeup_cli.bench.loads import Load, Measured
from closeup_cli.main import parse, run
from closeup_server.machine.cpu import Features

AVX2, NEWEST = Features("", True, False, False), Features("", True, True, True)


def stage(role, precision="fp32", accelerator=None, on_gpu=False):
    return Measured(f"closeup_{role}", role, 1, on_gpu, precision, accelerator)


@pytest.mark.parametrize(
    ("busy", "limit"),
    [([0.2, 0.1, 0.9], "network"), ([0.95, 0.1, 0.7], "preprocess"), ([0.3, 0.1, 0.4], None)],
)
def test_the_bottleneck_is_the_busiest_stage_if_it_is_busy(busy, limit):
    stages = [stage(role) for role in ("preprocess", "crop", "network")]
    loads = [Load("", 1, 0, 0, 1, each) for each in busy]
    assert advice.bottleneck(stages, loads) == (limit and stage(limit))


@pytest.mark.parametrize(
    ("classifier", "cpu", "named"),
    [
        (stage("network"), AVX2, {"int8", "openvino"}),
        (stage("network"), NEWEST, {"int8", "openvino", "bf16"}),
        (stage("network", "int8"), NEWEST, {"openvino"}),
        (stage("network", "int8", "openvino"), NEWEST, set()),
        (stage("network"), Features("", False, False, False), set()),
        (stage("network", on_gpu=True), NEWEST, set()),
    ],
)
def test_only_settings_that_this_cpu_gains_from_are_advised(classifier, cpu, named):
    text = " ".join(advice.advise(classifier, [classifier], cpu))
    assert {each for each in ("int8", "openvino", "bf16") if f'"{each}"' in text} == named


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
