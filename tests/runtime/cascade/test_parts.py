"""Parts, alignment and text, through a real server and out to what users read."""

import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from closeup import InvalidRequestError, Result
from closeup.photos import blur
from closeup_cli.main import run
from support import cascades, deeper, photos
from support.checks import at_once

RED, BLUE, GREEN = (40, 60, 360, 380), (100, 120, 180, 160), (400, 100, 592, 292)
STRIPES = {"R": "red", "G": "lime", "B": "blue", " ": "white", "_": "black"}


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    return deeper.write_config(tmp_path_factory.mktemp("deeper"))


@pytest.fixture(scope="module", params=cascades.LAYOUTS)
def served(request, config_file):
    with cascades.serve(cascades.build(config_file, cascades.PATIENT, request.param)) as server:
        yield server


@pytest.fixture
def command(served, tmp_path, monkeypatch, capsys):
    """Runs a verb on one painted photo."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(photos.painted((640, 480), red=RED, blue=BLUE, green=GREEN))

    def command(verb, *flags):
        status = run([verb, "a.png", "--url", served.server.grpc_url, *map(str, flags)])
        return status, capsys.readouterr().out

    return command


def striped(*rows):
    """Each stripe is 30 pixels wide and 20 high. A gap of 8 lies between two rows."""
    image = Image.new("RGB", (30 * len(rows[0]), 28 * len(rows) - 8))
    for number, row in enumerate(rows):
        for place, each in enumerate(row):
            image.paste(STRIPES[each], (30 * place, 28 * number, 30 * place + 30, 28 * number + 20))
    return image


def test_a_part_is_an_object_in_the_photo_s_pixels(served):
    red, green = served.predict(photos.painted((640, 480), red=RED, blue=BLUE, green=GREEN)).objects
    (badge,) = red.parts["badge"]
    assert (badge.label, badge.class_id, badge.score) == ("blue badge", 2, 0.7)
    assert badge.box == pytest.approx(BLUE, abs=0.11)
    assert badge.classifications["colour"][0].label == "B"
    assert (list(red.parts), list(green.parts)) == (["badge"], ["plate"])
    assert (list(red.classifications), list(badge.classifications)) == (["code"], ["colour"])


def test_not_found_is_not_the_same_as_not_looked_for(served):
    # The blue patch lies outside the red one.
    photo = photos.painted((640, 480), red=RED, blue=GREEN)
    assert served.predict(photo).objects[0].parts == {"badge": []}
    assert served.predict(photo, classifiers=["code"]).objects[0].parts == {}
    (small,) = served.predict(photos.painted((640, 480), red=(10, 10, 100, 28))).objects
    assert (small.parts, small.skipped) == ({}, {"badge": "too_small"})


def test_a_request_chooses_parts_as_it_does_classifiers(served):
    photo = photos.painted((640, 480), red=RED, blue=BLUE)
    for asked, classified in ((["badge"], []), (["colour"], ["colour"])):
        (red,) = served.predict(photo, classifiers=asked).objects
        assert (red.classifications, list(red.parts["badge"][0].classifications)) == (
            {},
            classified,
        )
    with pytest.raises(InvalidRequestError, match="badge"):
        served.predict(photo, classifiers=["bagde"])


def test_a_request_sets_a_part_s_threshold_and_cap_and_blur_lifts_both(served):
    image = photos.canvas((640, 480), red=RED)
    for place, green in enumerate((90, 0, 40, 215)):
        image.paste((255, green, 255), (72 + 64 * place, 92, 104 + 64 * place, 124))
    asked = [{}, {"badge.min_score": 0.9}, {"badge.max_objects": 9}]
    asked.append({"badge.max_objects": 9, "badge.min_score": 0.1})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: served.predict(image, **each), asked))
    assert [len(each.objects[0].parts["badge"]) for each in results] == [2, 1, 3, 4]

    changed = (np.asarray(blur(served.client, image, classifiers=[])) != np.asarray(image)).any(2)
    assert changed[108, 88:300:64].all()
    assert not changed[140:].any()
    too_small = photos.canvas((640, 480), red=(10, 10, 100, 28))
    assert blur(served.client, too_small).getpixel((50, 20)) != (255, 0, 0)


def test_max_objects_keeps_the_best_parts_and_is_no_truncation(served):
    image = photos.canvas((640, 480), red=RED)
    for place, green in enumerate((90, 0, 40)):
        image.paste((255, green, 255), (72 + 64 * place, 92, 104 + 64 * place, 124))
    result = served.predict(photos.encode(image))
    tiles = result.objects[0].parts["badge"]
    assert [each.box[0] for each in tiles] == [136, 200]
    assert (result.truncated, tiles[0].classifications) == (False, {})


def test_parts_of_several_photos_share_a_batch_and_stay_with_their_own(served):
    blues = [(100 + 20 * n, 120, 180 + 20 * n, 160) for n in range(4)]
    files = [photos.painted((640 + n, 480), red=RED, blue=x) for n, x in enumerate(blues)]
    before = served.counts("part_badge")
    if served.is_fused:
        results = [each.result() for each in served.together(files)]
    else:
        results = at_once(served.predict, files)
    inferences, executions, *_ = served.counts("part_badge") - before
    assert executions < inferences == 4
    for result, blue in zip(results, blues, strict=True):
        assert result.objects[0].parts["badge"][0].box == pytest.approx(blue, abs=0.6)


def test_an_aligned_crop_is_opencv_s(served):
    with Image.open(photos.REAL / "astronaut.png") as astronaut:
        rgb = np.asarray(astronaut.convert("RGB"))
    (owner,) = served.predict(rgb, rgb=True, boxes=[(100, 20, 292, 212, "green")]).objects
    (plate,) = owner.parts["plate"]
    corners = np.multiply(deeper.PLATE_CORNERS, 3) + np.array([100, 20])
    assert plate.points == tuple((x, y, 1) for x, y in corners)

    height, width = deeper.PIXELS_HW
    places = np.array([(0, 0), (width, 0), (width, height), (0, height)])
    # To OpenCV, a pixel's centre is a whole number.
    matrix = cv2.getPerspectiveTransform(np.float32(corners - 0.5), np.float32(places - 0.5))
    expected = cv2.warpPerspective(rgb, matrix, (width, height))
    seen = 255 * np.reshape(plate.features["pixels"], (3, height, width)).transpose(1, 2, 0)
    assert np.abs(seen - expected).mean() < 0.5 < 20 < expected.std()


@pytest.mark.parametrize(
    ("stripes", "texts"),
    [("RRG_GB__", ["RGGB"]), ("R_R_ _BB", ["RR B"]), (" _G___ _", ["G"]), ("________", [])],
)
def test_text_follows_the_rule_of_ctc(served, stripes, texts):
    (found,) = served.predict(striped(stripes), boxes=[(0, 0, 240, 20)]).objects
    (as_a_crop,) = served.client.classify([striped(stripes)], classifier="code")
    for ranked in (found.classifications["code"], as_a_crop):
        assert [(x.label, x.class_id, x.score > 0.97) for x in ranked] == [
            (text, -1, True) for text in texts
        ]


def test_each_crop_s_rows_are_read_from_the_top(served):
    rows = [("R_G_B_RG", "G_B_R_GB"), ("RRG_GB__",), ("BG_G_R_B", "RB_R_G_R")]
    images, texts = [striped(*each) for each in rows], ["RGBRGGBRGB", "RGGB", "BGGRBRBRGR"]
    assert [x.label for (x,) in served.client.classify(images, classifier="code")] == texts

    photo, boxes = Image.new("RGB", (400, 300)), []
    for number, image in enumerate(images):
        photo.paste(image, corner := (30 + 50 * number, 200 - 90 * number))
        boxes.append((*corner, *np.add(corner, image.size).tolist()))
    objects = served.predict(photo, boxes=boxes, classifiers=["code"]).objects
    assert [each.classifications["code"][0].label for each in objects] == texts


def test_the_description(served):
    cascade = served.client.describe()
    plate, pixels, code = cascade.parts["plate"], *map(cascade.classifiers.get, ("pixels", "code"))
    assert (plate.labels, plate.of, plate.points) == (["plate"], ["green"], 4)
    assert (pixels.part, pixels.aligns, pixels.output) == ("plate", True, "features")
    assert (code.output, code.labels) == ("text", None)
    assert cascade.classifiers["colour"].classes == ["blue badge"]


def test_the_document_and_supervision(command):
    document = json.loads(command("predict", "--json")[1])
    document["objects"][0]["parts"]["badge"][0]["depth"] = "of a later release"
    result = Result.from_dict(document)
    assert result.to_dict() == document
    data = result.to_supervision().data
    assert (list(data["badge.label"]), list(data["colour.label"])) == (
        ["blue badge", ""],
        ["B", ""],
    )
    assert "badge: [blue badge 0.70 at (100, 120, 180, 160); colour: B" in str(result.objects[0])


def test_the_table(command):
    rows = [re.split(r"  +", line.strip()) for line in command("predict")[1].splitlines()[2:6]]
    assert [each[0] for each in rows] == ["red", "badge: blue badge", "green", "plate: plate"]
    assert "(1 found)" in rows[0]
    assert "B 0.58" in rows[1]


def test_the_csv_has_a_row_for_each_object_with_its_best_part(command, tmp_path):
    image = photos.canvas((640, 480), red=RED, blue=BLUE, green=GREEN)
    image.paste((255, 120, 255), (264, 284, 296, 316))
    image.save(tmp_path / "a.png")
    red, green = csv.DictReader(command("predict", "--format=csv")[1].splitlines())
    assert [red[x] for x in ("badge.label", "badge.x1", "colour.label", "plate.label")] == [
        *("blue badge", "100.0", "B", "")
    ]
    assert [each["label"] for each in json.loads(red["badge.more"])] == ["tile"]
    assert json.loads(green["plate.points"])[0] == [430, 166, 1]
    assert len(json.loads(green["pixels.more"])) == 3 * 16 * 48


def test_the_csv_tells_a_part_that_was_not_found_from_one_that_was_not_looked_for(
    command, tmp_path
):
    photos.canvas((640, 480), red=RED).save(tmp_path / "a.png")
    (red,) = csv.DictReader(command("predict", "--format=csv")[1].splitlines())
    assert [red[x] for x in ("badge.label", "badge.more", "plate.more")] == ["", "[]", ""]


def test_the_crops_of_a_classifier_that_aligns_are_what_it_saw(served, command, tmp_path):
    image = photos.canvas((640, 480), green=GREEN)
    image.paste((0, 0, 0), (460, 170, 520, 195))
    image.save(tmp_path / "a.png")
    assert command("predict", "--crops=crops", "--crops-by=pixels")[0] == 0
    (plate,) = served.predict("a.png").objects[0].parts["plate"]
    seen = 255 * np.reshape(plate.features["pixels"], (3, *deeper.PIXELS_HW)).transpose(1, 2, 0)
    (file,) = (tmp_path / "crops").rglob("*.jpg")
    saved, seen = np.asarray(Image.open(file).convert("L")), seen @ [0.299, 0.587, 0.114]
    assert np.abs(saved - seen).mean() < 3 < 30 < seen.std()


def test_check_compares_every_stage(command, config_file):
    status, printed = command("check", "--config", config_file)
    passed = re.findall(r"(?m)^(.+?)  .* ok$", printed)
    assert status == 0
    assert {"badge: boxes", "plate: points", "pixels: crops", "code: text"} <= set(passed)


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        ('of = "red"', 'of = "green"', ["badge: routing"]),
        ("max_objects = 2", "min_score = 0.8", ["badge: boxes"]),
        ('"text"\nlabels = ["R", "G"', '"text"\nlabels = ["G", "R"', ["code: text"]),
    ],
)
def test_check_names_the_stage_that_differs(command, tmp_path, old, new, stages):
    changed = deeper.write_config(tmp_path)
    changed.write_text(deeper.CONFIG.replace(old, new))
    status, printed = command("check", "--config", changed)
    assert (status, re.findall(r"(?m)^(.+?)  .* MISMATCH$", printed)) == (1, stages)


def test_bench_measures_the_parts(command, tmp_path):
    assert command("bench", "--concurrency=2", "--requests=2")[0] == 0
    (level,) = json.loads((tmp_path / "closeup-bench/bench.json").read_text())["levels"]
    assert {x["model"]: x["requests_per_photo"] for x in level["stages"]}[
        "closeup_part_badge"
    ] > 0.5
