"""The flags, the output and the exit status of `closeup tune`."""

from pathlib import Path

import pytest

from closeup import Progress
from closeup.tuning import TuningReport, search
from closeup.tuning.report import FP32, Trial, TunedNetwork
from closeup_cli.main import parse, run
from support import cascades, photos


@pytest.fixture
def tune(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO")
    cascades.write_config(tmp_path)
    Path("photos").mkdir()
    for number in range(45):
        Path(f"photos/{number}.png").write_bytes(photos.painted((8, 8 + number)))
    return lambda *more: run(["tune", "photos", "--config=closeup.toml", "--out=new.toml", *more])


@pytest.mark.parametrize(("written", "status"), [("new.toml", 0), ("new-2.toml", 1)])
def test_what_a_search_has_found_is_printed(tune, monkeypatch, capsys, caplog, written, status):
    def found(_file, _plan, _photos, metrics, on_progress):
        on_progress(Progress("detector", 1, 4, "settings", "INT8"))
        if status:
            Path("new.toml").write_text("# Taken during the run.")
        bar, trial = metrics["detector"].least_kept, Trial(FP32)
        return TuningReport([TunedNetwork("detector", "mAP", bar, [trial], trial)], "The end.")

    # The real search takes a server for each setting, and runs in the SDK's tests.
    monkeypatch.setattr(search, "tune", found)
    assert tune("--tolerance", "0.5%") == status
    assert capsys.readouterr().out.splitlines()[1:] == [
        "detector  FP32     1.00x  100.0%  mAP     chosen",
        "",
        "A setting must keep 99.5% of its mAP. --tolerance changes that.",
        "The end.",
    ]
    assert "Tried INT8 for detector" in caplog.messages
    assert f"The configuration is in {written}" in caplog.messages
    assert 'padding = "full"' in Path(written).read_text()


def test_the_labels_flags_reach_the_job(tune, caplog):
    assert tune("--classifier", "blue") == tune("--yolo", "photos") == 1
    assert "--classifier must name one that has labels" in caplog.text
    assert "No photo has a label file" in caplog.text


@pytest.mark.parametrize("text", ["-1", "100", "nan", "some"])
def test_a_tolerance_is_a_percentage(text, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["tune", "photos", "--out", "tuned.toml", f"--tolerance={text}"])
    assert "is not a percentage" in capsys.readouterr().err
