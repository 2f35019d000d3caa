"""`measure_throughput`, with NVIDIA's perf_analyzer."""

import json
from functools import partial

import pytest
from PIL import Image

from closeup import CloseupError
from closeup.throughput import measure_throughput, perf_analyzer_commands
from support import photos


@pytest.fixture
def bench(paint, tmp_path, monkeypatch):
    """On three JPEGs of different lengths, with 1, 2 and 3 objects."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    patches = {}
    for n, colour in enumerate(photos.COLOURS):
        patches[colour] = (96 * n, 16, 96 * n + 64, 96)
        canvas = photos.canvas((320 + 64 * n, 240), **patches)
        canvas.save(f"photos/{n}.jpg", quality=100, subsampling=0)
    return partial(measure_throughput, "photos", url=paint.server.grpc_url)


def test_it_measures_every_stage(bench, tmp_path, capsys, caplog):
    (tmp_path / "photos/cut.jpg").write_bytes(photos.cut_short())
    bench(concurrency=[4, 1], requests=12, out="out")

    assert "Leaving out photos/cut.jpg: image_truncated" in caplog.text
    report = json.loads((tmp_path / "out/bench.json").read_text())
    assert (report["photos"], report["objects_per_photo"]) == (3, 2)
    assert [level["concurrency"] for level in report["levels"]] == [1, 4]
    for level in report["levels"]:
        assert level["photos_per_second"] > 0
        assert 0 < level["latency_ms"]["p50"] <= level["latency_ms"]["p99"]
        stages = {each["model"].removeprefix("closeup_"): each for each in level["stages"]}
        assert len(stages) == 6
        assert 1 <= stages["network_red"]["requests_per_photo"] <= 2
        assert stages["network_red"]["compute_ms"] > 0
    detector = report["levels"][0]["stages"][1]
    assert (detector["model"], detector["mean_batch_size"]) == ("closeup_detector", 1)
    assert not capsys.readouterr().out
    with Image.open("out/bench.png") as plot:
        assert plot.format == "PNG"


def test_it_measures_every_step_of_the_fused_layout(bench, fused):
    (level,) = bench(url=fused.server.grpc_url, concurrency=[4], requests=24).levels
    stages = {each.model.removeprefix("closeup_"): each for each in level.stages}
    assert list(stages)[:3] == ["preprocess", "detector_network", "detector"]
    assert (len(stages), stages["detector"].requests_per_photo) == (7, 1)
    assert stages["network_red"].requests_per_photo == pytest.approx(2, abs=0.2)
    assert all(each.compute_ms > 0 and each.mean_batch_size >= 1 for each in stages.values())


def test_a_command_names_only_models_that_the_cascade_has(tmp_path):
    text = 'name = "whole"\ndetector.model = "none"\nclassifiers.a.model = "resnet18"'
    (config := tmp_path / "closeup.toml").write_text(text)
    (words,) = perf_analyzer_commands(
        photos.REAL / "coffee.png", tmp_path, config=config, concurrency=[1]
    )
    assert (words[1:3], words[-1]) == (["-m", "whole"], "whole_preprocess")


def test_an_inner_model_is_refused(bench):
    with pytest.raises(CloseupError, match="The model closeup_detector is not a Closeup cascade"):
        bench(model="closeup_detector")


@pytest.mark.parametrize(
    "arguments",
    [{"config": "a"}, {"url": None, "model": "a"}, {"concurrency": []}, {"requests": 0}],
)
def test_arguments_that_make_no_sense(bench, arguments):
    with pytest.raises(ValueError, match=r"either config|1 or more"):
        bench(**arguments)
