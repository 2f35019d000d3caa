"""`check_cascade` passes on a right cascade, and names the stage of a wrong one."""

import asyncio

import pytest
from PIL import Image

from closeup.accuracy import check_cascade
from closeup_server.plan.sizing import size_for
from support import cascades, photos


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Gives whether it passes, and the stages that mismatch."""
    monkeypatch.chdir(tmp_path)
    photo = photos.painted((1280, 721), red=(100, 200, 400, 460), blue=(700, 50, 900, 300))
    (tmp_path / "a.png").write_bytes(photo)

    def check(served, config_file, **options):
        report = check_cascade("a.png", config=config_file, url=served.server.grpc_url, **options)
        return report.ok, report.mismatches

    return check


def changed(tmp_path, old, new):
    config_file = cascades.write_config(tmp_path)
    config_file.write_text(config_file.read_text().replace(old, new))
    return config_file


def test_it_passes_and_shows_the_crops(check, either, paint_config, caplog, capsys):
    progress = []
    assert check(either, paint_config, out="sheets", on_progress=progress.append) == (True, [])
    assert "other weights or settings" not in caplog.text
    assert ([(x.done, x.total) for x in progress], capsys.readouterr().out) == ([(1, 1)], "")
    with Image.open("sheets/green.png") as sheet:
        assert [sheet.getpixel((x, 88)) for x in (88, 256)] == [(255, 0, 0), (0, 0, 255)]


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        ('"rgb"', '"bgr"', ["red: scores"]),
        ("mean = [0.5, 0.5,", "mean = [0.5, 0.45,", ["green: scores"]),
        ('"linear"', '"linear"\nclasses = "blue"', ["green: routing", "red: routing"]),
        ('"linear"', '"linear"\ntop_k = 2', ["green: scores", "red: scores"]),
        ('["red", "green",', '["green", "red",', ["boxes"]),
        ("family", "min_score = 0.8\nfamily", ["boxes"]),
    ],
)
def test_a_server_that_differs_from_its_file(check, paint, tmp_path, caplog, old, new, stages):
    assert check(paint, changed(tmp_path, old, new)) == (False, stages)
    assert "other weights or settings" in caplog.text


def test_a_swapped_colour_order_in_dali(check, patient, tmp_path, caplog):
    assert check(patient, cascades.write_config(tmp_path)) == (True, [])
    assert "other weights or settings" not in caplog.text
    assert check(patient, changed(tmp_path, '"rgb"', '"bgr"')) == (
        False,
        ["green: crops", "red: crops"],
    )


def test_a_letterbox_shifted_by_one_pixel(check, tmp_path):
    config_file = cascades.write_config(tmp_path, "yolov8")
    config_file.write_text(config_file.read_text().partition("[classifiers")[0])
    repository = cascades.build(config_file, size_for("cpu", 1))
    definition = repository / "closeup_preprocess/1/dali.py"
    definition.write_text(
        definition.read_text().replace(
            "=placement[:1] *", "=(placement[:1] + (placement[:1] > 0)) *"
        )
    )
    with cascades.serve(repository) as served:
        assert check(served, config_file) == (False, ["detector's input"])


def test_no_objects_prove_nothing_even_inside_an_event_loop(paint, paint_config, tmp_path):
    async def cell():
        return check_cascade([tmp_path], config=paint_config, url=paint.server.grpc_url)

    (tmp_path / "grey.png").write_bytes(photos.painted((64, 64)))
    report = asyncio.run(cell())
    assert (report.ok, report.mismatches) == (False, [])
    assert "proves nothing" in str(report)
