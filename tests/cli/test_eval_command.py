"""`closeup eval`, on pictures whose right figures are known."""

import csv
import json
import math
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from closeup_cli.eval import classification
from closeup_cli.eval.confusion import Confusion
from closeup_cli.main import run
from support import cascades, photos


@pytest.fixture
def evaluate(paint, paint_config, tmp_path, monkeypatch):
    """Two photos with a red box at 80, 40, 160, 80. The first also has a blue one."""
    monkeypatch.chdir(tmp_path)
    for folder in ("images/day", "labels/day"):
        Path(folder).mkdir(parents=True)
    red = (80, 40, 160, 80)
    Path("images/day/a.png").write_bytes(photos.painted((320, 160), red=red, blue=(0, 0, 32, 32)))
    Path("images/b.png").write_bytes(photos.painted((320, 160), red=red))
    flags = ["--config", str(paint_config), "--url", paint.server.grpc_url]
    return lambda *arguments: run(["eval", *arguments, *flags])


def figures(name="detector"):
    return json.loads(Path(f"closeup-eval/{name}.json").read_text())


# Red is right in both photos. Blue overlaps its label by 0.625, and green is never found.
EXPECTED = {"red": 100, "green": 0, "blue": 30}


def test_coco_categories_are_matched_by_name(evaluate, caplog):
    boxes = [("a", 7, 80, 40, 80, 40), ("b", 7, 160, 80, 160, 80), ("a", 0, 0, 0, 32, 20)]
    boxes += [("b", 3, 9, 9, 9, 9), ("b", 4, 1, 1, 5, 5)]
    names = {7: "Red", 0: "blue", 3: "green", 4: "zebra"}
    files = {"a": "day\\a.png", "b": "b.png", "c": "not here.png"}
    coco = {
        "images": [{"id": key, "file_name": name} for key, name in files.items()],
        "categories": [{"id": key, "name": name} for key, name in names.items()],
        "annotations": [{"image_id": x, "category_id": y, "bbox": box} for x, y, *box in boxes],
    }
    # This one was labelled at twice its size.
    coco["images"][1] |= {"width": 640, "height": 320}
    Path("truth.json").write_text(json.dumps(coco), "utf-8-sig")
    assert evaluate("images", "--coco", "truth.json") == 0
    assert figures()["classes"] == pytest.approx(EXPECTED)
    assert (figures()["mAP"], figures()["AP50"]) == pytest.approx((130 / 3, 200 / 3))
    assert "the detector lacks: zebra" in caplog.text
    assert "Only 2 of the 3 photos" in caplog.text


def test_yolo_boxes_and_polygons_give_the_same(evaluate, capsys):
    Path("labels/day/a.txt").write_text("0 0.375 0.375 0.25 0.25\r\n\r\n2\t0 0 .1 0 .1 .125\r\n")
    Path("labels/b.txt").write_text("0.0 0.375 0.375 0.25 0.25\n1 0.1 0.1 0.1 0.1", "utf-8-sig")
    Path("images/background.png").write_bytes(photos.painted((32, 32)))
    Path("images/cut.jpg").write_bytes(photos.cut_short())

    assert evaluate("images", "--yolo", "labels") == 1
    assert (figures()["photos"], figures()["classes"]) == (3, pytest.approx(EXPECTED))
    assert "mAP         43.3" in capsys.readouterr().out


@pytest.mark.parametrize("line", ["4 .5 .5 .1 .1", "0 120 60 80 40", "0 .5 .5 .1", "red 0 0 1 1"])
def test_a_wrong_yolo_line_is_named(evaluate, caplog, line):
    Path("labels/b.txt").write_text(f"\n{line}")
    assert evaluate("images", "--yolo", "labels") == 1
    assert f"b.txt, line 2: {line!r} is not a class from 0 to 3" in caplog.text


def test_labels_that_are_not_there(evaluate, caplog):
    Path("results.json").write_text("[]")
    assert (
        evaluate("images", "--yolo", "labels") == evaluate("images", "--coco", "results.json") == 1
    )
    assert "No photo has a label file, such as labels/b.txt" in caplog.text
    assert "results.json is not COCO's JSON" in caplog.text


def test_a_classifier_s_accuracy_and_confusion(evaluate, capsys, caplog):
    for folder, levels in {"Level_10": [10, 10, 11], "200": [200, 10], ".cache": [1]}.items():
        Path("crops", folder).mkdir(parents=True)
        for n, level in enumerate(levels):
            Image.new("RGB", (20 + n, 30), (0, level, 0)).save(f"crops/{folder}/{n}.png")

    assert evaluate("crops", "--classifier", "green") == 0
    assert (figures("classifier_green")["top-1"], figures("classifier_green")["top-5"]) == (60, 80)
    assert capsys.readouterr().out.splitlines()[:3] == [
        "true \\ answer  level 10  level 200  level 11",
        "level 10       2         0          1",
        "level 200      1         1          0",
    ]
    with Image.open("closeup-eval/confusion_green.png") as plot:
        assert plot.format == "PNG"

    assert evaluate("crops", "--classifier") == 1
    assert "the choices are green, red" in caplog.text
    Path("crops/200").rename("crops/levle 200")
    assert evaluate("crops", "--classifier", "red") == 1
    assert "did you mean 'level 200'" in caplog.text


# The level classifier's score for a plain crop of a middle level, 0.559676. Black's is 0.72.
SCORE = 1 / sum(math.exp(-4000 * (4 * miss / 255) ** 2) for miss in range(-9, 10))


@pytest.mark.parametrize(
    ("min_score", "top_1"), [(0.9, 0), (0.6, 50), (SCORE + 1e-5, 50), (SCORE - 1e-5, 100)]
)
def test_min_score_counts_in_top_1_to_the_last_digit_and_not_in_top_5(
    paint, tmp_path, monkeypatch, caplog, min_score, top_1
):
    monkeypatch.chdir(tmp_path)
    config_file = cascades.write_config(tmp_path, classifier_keys=f"min_score = {min_score}")
    for level in (0, 128):
        Path(f"crops/{level}").mkdir(parents=True)
        Image.new("RGB", (20, 30), (0, level, 0)).save(f"crops/{level}/a.png")
    Path("crops/0/cut.jpg").write_bytes(photos.cut_short())

    flags = ["--config", str(config_file), "--url", paint.server.grpc_url]
    assert run(["eval", "crops", "--classifier", "green", *flags]) == 1
    report = figures("classifier_green")
    assert (report["crops"], report["top-1"], report["top-5"]) == (2, top_1, 100)
    assert "Leaving out crops/0/cut.jpg: image_invalid" in caplog.text


@pytest.mark.parametrize("name", ["n01443537", "goldfish", "Carassius_auratus", "1"])
def test_a_folder_may_be_named_by_any_part_of_a_label(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "a.jpg").touch()
    labels = ["n01440764 tench, Tinca tinca", "n01443537 goldfish, Carassius auratus"]
    assert list(classification.true_classes(tmp_path, labels).values()) == [1]


def test_with_one_label_other_folders_must_get_no_answer(tmp_path):
    for name in ("0", "helmet"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.jpg").touch()
    assert list(classification.true_classes(tmp_path, ["Helmet"]).values()) == [None, 0]
    confusion = Confusion.of(Counter({(0, 0): 2, (None, None): 3, (None, 0): 1}), ["Helmet"])
    assert (confusion.rows, confusion.counts.tolist()) == (
        ["Helmet", "(no answer)"],
        [[2, 0], [1, 3]],
    )


def test_labels_stay_text_in_the_csv_and_the_plot(tmp_path):
    confusion = Confusion.of(Counter({(0, 1): 2, (0, None): 1}), ["=1+1", '$\\x$, "y"'])
    confusion.write_csv(tmp_path / "a.csv")
    confusion.plot(tmp_path / "a.png")
    heads, row = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (heads[1:], row) == (["'=1+1", '$\\x$, "y"', "(no answer)"], ["'=1+1", "0", "2", "1"])
