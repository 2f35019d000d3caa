"""Evaluating a cascade, on pictures whose right figures are known."""

import csv
import itertools
import json
import math
import re
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from closeup import CloseupError
from closeup.accuracy import evaluate_classifier, evaluate_detector
from closeup.accuracy.evaluation import classification
from closeup.accuracy.evaluation.reports import Confusion
from support import cascades, photos


@pytest.fixture
def server(paint, paint_config, tmp_path, monkeypatch):
    """Its keywords. Two photos have a red box at 80, 40, 160, 80, and the first a blue one too."""
    monkeypatch.chdir(tmp_path)
    for folder in ("images/day", "labels/day"):
        Path(folder).mkdir(parents=True)
    red = (80, 40, 160, 80)
    Path("images/day/a.png").write_bytes(photos.painted((320, 160), red=red, blue=(0, 0, 32, 32)))
    Path("images/b.png").write_bytes(photos.painted((320, 160), red=red))
    return {"config": paint_config, "url": paint.server.grpc_url}


def figures(name="detector"):
    return json.loads(Path(f"out/{name}.json").read_text())


# Red is right in both photos. Blue overlaps its label by 0.625, and green is never found.
EXPECTED = {"red": 100, "green": 0, "blue": 30}


def test_coco_categories_are_matched_by_name(server, either, caplog):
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
    server["url"] = either.server.grpc_url
    assert evaluate_detector("images", coco="truth.json", out="out", **server).ok
    assert figures()["classes"] == pytest.approx(EXPECTED)
    assert (figures()["mAP"], figures()["AP50"]) == pytest.approx((130 / 3, 200 / 3))
    assert "the detector lacks: zebra" in caplog.text
    assert "Only 2 of the 3 photos" in caplog.text


def test_yolo_boxes_and_polygons_give_the_same(server, capsys):
    Path("labels/day/a.txt").write_text("0 0.375 0.375 0.25 0.25\r\n\r\n2\t0 0 .1 0 .1 .125\r\n")
    Path("labels/b.txt").write_text("0.0 0.375 0.375 0.25 0.25\n1 0.1 0.1 0.1 0.1", "utf-8-sig")
    Path("images/background.png").write_bytes(photos.painted((32, 32)))
    Path("images/cut.jpg").write_bytes(photos.cut_short())

    progress = []
    report = evaluate_detector("images", yolo="labels", on_progress=progress.append, **server)
    assert (report.ok, report.photos, report.classes) == (False, 3, pytest.approx(EXPECTED))
    assert ([each.done for each in progress], capsys.readouterr().out) == ([1, 2, 3, 4], "")
    assert str(report).splitlines()[5:9] == [
        "3 photos, 4 boxes, 3 classes",
        "Unlabelled: 1 of the 3 photos, taken to show no objects",
        "Left out: 1 photo that can't be read",
        "mAP         43.3",
    ]


def test_a_data_yaml_in_another_order_over_http(server, paint):
    Path("data.yaml").write_text("names: [blue, zebra, red, green]")
    Path("labels/day/a.txt").write_text("2 .375 .375 .25 .25\n" * 2 + "0 .05 .0625 .1 .125")
    Path("labels/b.txt").write_text("2 .375 .375 .25 .25\n3 .1 .1 .1 .1\n1 .5 .5 .1 .1")
    server["url"] = paint.server.http_url
    assert evaluate_detector("images", yolo="labels", out="out", **server).ok
    assert (figures()["boxes"], figures()["classes"]) == (4, pytest.approx(EXPECTED))
    assert figures()["left_out"] == [
        {"count": 1, "of": "box", "reason": "of a class that the detector lacks"},
        {"count": 1, "of": "box", "reason": "listed a second time"},
    ]


def test_a_photo_that_was_labelled_on_its_side_is_left_out(server, caplog):
    images = [{"id": 0, "file_name": "b.png"}, {"id": 1, "file_name": "/upload/a.png"}]
    images[1] |= {"width": 160, "height": 320}
    boxes = [{"image_id": n, "category_id": 0, "bbox": [80, 40, 80 - 50 * n, 40]} for n in (0, 1)]
    boxes += [{"image_id": 0, "category_id": 0, "bbox": [0, 0, 50, 50], "iscrowd": 1}]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 0, "name": "red"}]}
    Path("truth.json").write_text(json.dumps(coco))
    assert not evaluate_detector("images", coco="truth.json", out="out", **server).ok
    assert (figures()["photos"], figures()["mAP"]) == (1, pytest.approx(100))
    assert (figures()["boxes"], [each["of"] for each in figures()["left_out"]]) == (
        1,
        ["photo", "box"],
    )
    assert "a.png: it is 320x160 upright, but was labelled as 160x320" in caplog.text


def test_a_crowd_counts_beyond_coco_s_100_boxes(server, caplog):
    crowd, lines = photos.canvas((640, 640)), []
    for x, y in itertools.product(range(0, 640, 64), range(0, 480, 32)):
        crowd.paste((255, 0, 255), (x, y, x + 32, y + 32))
        lines.append(f"3 {(x + 16) / 640} {(y + 16) / 640} .05 .05")
    crowd.save("images/b.png")
    Path("labels/b.txt").write_text("\n".join(lines))
    assert evaluate_detector("images", yolo="labels", out="out", **server).ok
    assert (figures()["boxes"], figures()["mAP"]) == (150, pytest.approx(100))
    assert "counts every box that was found" in caplog.text


def test_a_server_with_other_labels_is_refused(server, tmp_path):
    config_file = cascades.write_config(tmp_path)
    config_file.write_text(config_file.read_text().replace('"red", "green"', '"green", "red"'))
    Path("levels.txt").write_text("\n".join(f"level {255 - n}" for n in range(256)))
    Path("labels/b.txt").write_text("0 .5 .5 .1 .1")
    Path("images/day").rename("images/level 7")
    server["config"] = config_file
    with pytest.raises(CloseupError, match="The detector at --url has other labels"):
        evaluate_detector("images", yolo="labels", **server)
    with pytest.raises(CloseupError, match="no classifier red with these labels"):
        evaluate_classifier("images", "red", **server)


@pytest.mark.parametrize("line", ["4 .5 .5 .1 .1", "0 120 60 80 40", "0 .5 .5 .1", "red 0 0 1 1"])
def test_a_wrong_yolo_line_is_named(server, line):
    Path("labels/b.txt").write_text(f"\n{line}")
    message = re.escape(f"b.txt, line 2: {line!r} is not a class from 0 to 3")
    with pytest.raises(CloseupError, match=message):
        evaluate_detector("images", yolo="labels", **server)


def test_labels_that_are_not_there(server):
    Path("results.json").write_text("[]")
    with pytest.raises(CloseupError, match=r"No photo has a label file, such as labels/b\.txt"):
        evaluate_detector("images", yolo="labels", **server)
    with pytest.raises(CloseupError, match=r"results\.json is not COCO's JSON"):
        evaluate_detector("images", coco="results.json", **server)


@pytest.mark.parametrize("names", [[], ["coco", "yolo"], ["coco", "yolo_names"]])
def test_the_boxes_come_in_one_format(names):
    with pytest.raises(ValueError, match="coco"):
        evaluate_detector("images", **dict.fromkeys(names, "a"))


def test_a_classifier_s_accuracy_and_confusion(server, either):
    for folder, levels in {"Level_10": [10, 10, 11], "200": [200, 10], ".cache": [1]}.items():
        Path("crops", folder).mkdir(parents=True)
        for n, level in enumerate(levels):
            Image.new("RGB", (20 + n, 30), (0, level, 0)).save(f"crops/{folder}/{n}.png")

    server["url"] = either.server.grpc_url
    report = evaluate_classifier("crops", "green", out="out", **server)
    assert (report.ok, report.top_1, report.top_5) == (True, 60, 80)
    assert figures("classifier_green")["confusion"]["counts"] == [[2, 0, 1], [1, 1, 0]]
    assert (figures("classifier_green")["top-1"], figures("classifier_green")["top-5"]) == (60, 80)
    assert str(report).splitlines()[:3] == [
        "true \\ answer  level 10  level 200  level 11",
        "level 10       2         0          1",
        "level 200      1         1          0",
    ]
    with Image.open("out/confusion_green.png") as plot:
        assert plot.format == "PNG"

    Path("crops/200").rename("crops/levle 200")
    with pytest.raises(CloseupError, match="did you mean 'level 200'"):
        evaluate_classifier("crops", "red", **server)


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

    report = evaluate_classifier("crops", "green", config=config_file, url=paint.server.grpc_url)
    assert (report.ok, report.crops, report.top_1, report.top_5) == (False, 2, top_1, 100)
    assert "Leaving out crops/0/cut.jpg: image_invalid" in caplog.text


@pytest.mark.parametrize(("min_score", "crops", "left_out"), [(0.6, 2, 0), (0, 1, 1)])
def test_the_folder_for_no_answer(server, paint, tmp_path, min_score, crops, left_out):
    cascades.write_config(tmp_path, classifier_keys=f"min_score = {min_score}")
    for folder, level in (("level 0", 0), ("(none)", 128)):
        Path("crops", folder).mkdir(parents=True)
        Image.new("RGB", (20, 30), (0, level, 0)).save(f"crops/{folder}/a.png")
    report = evaluate_classifier("crops", "green", config="closeup.toml", url=paint.server.http_url)
    assert (report.ok, report.crops, report.top_1, report.top_5) == (True, crops, 100, 100)
    assert len(report.left_out.lines()) == left_out


def test_crops_that_must_get_no_answer_have_a_row():
    confusion = Confusion.of(Counter({(0, 0): 2, (None, None): 3, (None, 0): 1}), ["Helmet"])
    assert (confusion.rows, confusion.counts.tolist()) == (
        ["Helmet", "(no answer)"],
        [[2, 0], [1, 3]],
    )


def test_labels_stay_text_in_the_csv_and_the_plot(tmp_path):
    confusion = Confusion.of(Counter({(0, 1): 2, (0, None): 1}), ["=1+1", '$\\x$, "y"'])
    confusion.write_csv(tmp_path / "a.csv")
    classification.plot(confusion, tmp_path / "a.png")
    heads, row = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (heads[1:], row) == (["'=1+1", '$\\x$, "y"', "(no answer)"], ["'=1+1", "0", "2", "1"])
