"""Masks and rotated boxes through the real server and the jobs, in both layouts."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from closeup import Client
from closeup.accuracy import check_cascade, evaluate_detector
from closeup.photos import PhotoJob
from closeup_cli.main import run
from support import cascades, photos, shapes

RED, BLUE, GREEN = (40, 60, 360, 300), (150, 130, 230, 210), (400, 200, 592, 328)


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    return shapes.write_config(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module", params=cascades.LAYOUTS)
def served(request, config_file):
    with cascades.serve(cascades.build(config_file, layout=request.param)) as running:
        yield running


@pytest.fixture(scope="module")
def image():
    """A red disc with a blue one in it, and a green box whose green rises to the right and down."""
    pixels = np.array(shapes.discs((640, 400), red=RED, blue=BLUE))
    pixels[200:328, 400:592] = (0, 255, 0)
    pixels[210:318, 410:582, 1] = 20 + np.indices((108, 172)).T.dot([1.5, 0.4]).T
    return Image.fromarray(pixels)


def document(served, image, **parameters):
    file = np.array([photos.encode(image)], object)
    return json.loads(served.infer("closeup", "RESULT", parameters, IMAGE=file).item())


def overlap(encoded, image, colour):
    painted, found = (np.asarray(image) == photos.COLOURS[colour]).all(axis=2), coco.decode(encoded)
    return (painted & found).sum() / (painted | found).sum()


def test_an_object_and_its_part_each_have_their_mask(served, image):
    red, _ = document(served, image)["objects"]
    (spot,) = red["parts"]["spot"]
    assert red["mask"]["size"] == spot["mask"]["size"] == [400, 640]
    assert overlap(red["mask"], image, "red") > 0.98
    assert overlap(spot["mask"], image, "blue") > 0.97


def test_a_track_s_classifier_gets_its_mask(served, image):
    (red,) = served.predict(image, classes="red").objects
    frames = list(served.client.track([image] * 3, classes="red", masks=True))
    assert frames[-1].skipped == {}
    assert np.abs(np.subtract(frames[-1].features["alone"], red.features["alone"])).mean() < 0.02
    assert frames[-1].parts["spot"][0].mask is None


def test_photos_in_one_batch_keep_their_own_masks(served):
    images = [
        shapes.discs((400 + 40 * n, 300), red=(30 * n, 20, 150 + 40 * n, 250)) for n in range(6)
    ]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda each: document(served, each), images))
    for each, result in zip(images, results, strict=True):
        assert overlap(result["objects"][0]["mask"], each, "red") > 0.97


def test_declining_masks_changes_nothing_else(served, image):
    full, bare = document(served, image), document(served, image, masks=False)
    for each in (*full["objects"], *full["objects"][0]["parts"]["spot"]):
        del each["mask"]
    assert full == bare


def crop_of(found, name):
    return np.reshape(found["features"][name], (3, *shapes.CROP_HW)).transpose(1, 2, 0) * 255


def test_the_classifier_sees_only_what_the_mask_holds(served, image):
    red, _ = document(served, image)["objects"]
    crop = crop_of(red, "alone")
    # The box with its margin is 384 by 288 pixels.
    inside = coco.decode(red["mask"])[36 + 9 : 324 : 18, 8 + 4 : 392 : 8].astype(bool)
    assert 0.4 < inside.mean() < 0.6
    np.testing.assert_allclose(crop[~inside], 7, atol=0.01)
    assert (np.abs(crop[inside] - (255, 0, 0)).max(axis=1) < 1).mean() > 0.95


def test_a_caller_s_box_has_no_mask_and_a_caller_s_crop_needs_none(served, image):
    (given,) = document(served, image, boxes=json.dumps([[*RED, "red"]]))["objects"]
    assert (given["skipped"], "mask" in given) == ({"alone": "no_mask"}, False)
    assert overlap(given["parts"]["spot"][0]["mask"], image, "blue") > 0.97
    inputs = {"PIXELS": np.full(48, 200, np.uint8), "SIZES": np.array([[4, 4]], np.int32)}
    answer = served.infer("closeup_crops", "RESULT", {"classifier": "alone"}, **inputs).item()
    np.testing.assert_allclose(crop_of(json.loads(answer)["crops"][0], "alone"), 200, atol=0.01)


def test_a_part_with_masks_on_more_objects_than_it_takes_at_once(served, image):
    boxes = [[100 - 3 * n, 100 - n, 250 + n, 250, "red"] for n in range(19)]
    for each in document(served, image, boxes=json.dumps(boxes), classifiers="spot")["objects"]:
        assert overlap(each["parts"]["spot"][0]["mask"], image, "blue") > 0.97


def test_a_rotated_box_is_straightened_for_its_classifier(served, image):
    _, green = document(served, image)["objects"]
    assert [each["angle"] for each in green["parts"]["ship"]] == [40, 40, -40]
    for found, (x, y, *_) in zip(green["parts"]["ship"], shapes.SHIPS, strict=False):
        # OpenCV counts from the centre of the first pixel.
        centre = (x + GREEN[0] - 0.5, y + GREEN[1] - 0.5)
        level = cv2.warpAffine(
            np.asarray(image), cv2.getRotationMatrix2D(centre, found["angle"], 1), image.size
        )
        expected = cv2.resize(cv2.getRectSubPix(level, (100, 10), centre), shapes.CROP_HW[::-1])
        assert np.ptp(expected[..., 1]) > 50
        np.testing.assert_allclose(crop_of(found, "straight"), expected, atol=2.5)


def test_the_description_names_the_shapes(served, image):
    described = document(served, image, describe=True)
    assert (described["masks"], described["classifiers"]["alone"]["fills_background"]) == (
        True,
        True,
    )
    ship, spot = described["parts"]["ship"], described["parts"]["spot"]
    assert (ship["rotated"], ship["points"], "masks" in ship, spot["masks"]) == (
        True,
        4,
        False,
        True,
    )


@pytest.fixture
def folder(image, tmp_path, monkeypatch, caplog):
    """The working folder, with the picture as in/7.png."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    Path("in").mkdir()
    image.save("in/7.png")


def test_check_compares_masks_corners_and_blanked_crops(served, config_file, folder):
    report = check_cascade("in", config=config_file, url=served.server.grpc_url)
    assert report.mismatches == []
    for stage in ("masks", "spot: masks", "ship: points", "alone: crops", "alone: features"):
        assert report.stages[stage].compared


def test_check_notices_another_mask_or_background(served, config_file, folder):
    model = onnx.load(config_file.with_name("paint.onnx"))
    (most,) = (each for each in model.graph.initializer if each.name == "most")
    most.CopyFrom(onnx.numpy_helper.from_array(np.array(-1, "f"), "most"))
    onnx.save(model, config_file.with_name("full.onnx"))
    text = config_file.read_text().replace("paint.onnx", "full.onnx", 1)
    (other := config_file.with_name("other.toml")).write_text(text.replace("fill = 7", "fill = 99"))
    report = check_cascade("in", config=other, url=served.server.grpc_url)
    assert {"masks", "alone: crops"} <= set(report.mismatches)
    assert "spot: masks" not in report.mismatches


def labels_for(image, **red):
    """COCO's JSON: the red ring as RLE, and the green box as a polygon that is too low."""
    ring = coco.encode(np.asfortranarray((np.asarray(image) == (255, 0, 0)).all(axis=2), np.uint8))
    (x1, y1, x2, _), ring["counts"] = GREEN, ring["counts"].decode()
    low = [[x1, y1, x2, y1, x2, y1 + 30, x1, y1 + 30]]
    annotations = [
        {"category_id": 0, "bbox": [40, 60, 320, 240], "area": 55_000, "segmentation": ring} | red,
        {"category_id": 1, "bbox": [x1, y1, 192, 128], "area": 5760, "segmentation": low},
    ]
    labels = {
        "images": [{"id": 7, "file_name": "7.png", "width": 640, "height": 400}],
        "categories": [{"id": 0, "name": "red"}, {"id": 1, "name": "green"}],
        "annotations": [
            x | {"id": n + 1, "image_id": 7, "iscrowd": 0} for n, x in enumerate(annotations)
        ],
        "info": {},
    }
    Path("truth.json").write_text(json.dumps(labels))
    return "truth.json"


def test_eval_gives_the_mask_map_that_pycocotools_finds_in_the_coco_output(
    served, config_file, image, folder
):
    server = {"config": config_file, "url": served.server.grpc_url}
    report = evaluate_detector("in", coco=labels_for(image), out="out", **server)
    assert report.classes == pytest.approx({"red": 100, "green": 100})
    assert report.masks.classes == pytest.approx({"red": 100, "green": 0})
    assert json.loads(Path("out/detector.json").read_text())["masks"]["mAP"] == pytest.approx(50)
    assert ["mask", "mAP", "50.0"] in [line.split() for line in str(report).splitlines()]

    PhotoJob("in", out="results.json").run(served.client)
    evaluation = COCOeval(truth := COCO("truth.json"), truth.loadRes("results.json"), "segm")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    assert evaluation.stats[0] == pytest.approx(0.5)
    assert (
        overlap(json.loads(Path("results.json").read_text())[0]["segmentation"], image, "red")
        > 0.98
    )


def test_eval_reads_yolo_s_polygons_and_needs_a_mask_for_every_box(
    served, config_file, image, folder, caplog
):
    server = {"config": config_file, "url": served.server.grpc_url}
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    disc = np.c_[(200 + 160 * np.cos(angles)) / 640, (180 + 120 * np.sin(angles)) / 400]
    Path("in/7.txt").write_text(" ".join(["0", *map(str, disc.ravel())]))
    # The hole is 8% of the disc, so the overlap passes nine of COCO's ten thresholds.
    assert evaluate_detector("in", yolo="in", **server).masks.summary["mAP"] == pytest.approx(90)

    report = evaluate_detector("in", coco=labels_for(image, segmentation=[[1, 2]]), **server)
    assert (report.masks, report.summary["mAP"]) == (None, pytest.approx(100))
    assert "1 of the labelled ones have no mask" in caplog.text


def test_transparent_crops_take_the_place_of_plain_ones(served, folder, caplog):
    command = ["predict", "in", f"--url={served.server.grpc_url}", "--crops=cut"]
    assert run(command) == run([*command, "--transparent"]) == 0
    assert {each.suffix for each in Path("cut").glob("*/*")} == {".png"}
    (ring,) = (np.asarray(Image.open(each)) for each in Path("cut/red").glob("*"))
    assert [ring[at].tolist() for at in ((0, 0), (110, 150), (30, 160))] == [
        [0] * 4,
        [0] * 4,
        [255, 0, 0, 255],
    ]
    assert run([*command, "--transparent", "--no-masks"]) == 1
    assert "--transparent needs masks" in caplog.text


def test_a_job_asks_for_masks_only_if_it_has_a_use_for_them(served, folder, monkeypatch):
    asked, send = [], Client.predict_many

    def watched(client, images, **keywords):
        asked.append(keywords.get("masks"))
        return send(client, images, **keywords)

    monkeypatch.setattr(Client, "predict_many", watched)
    PhotoJob("in", out="a.csv").run(served.client)
    PhotoJob("in", out="a.csv", draw="drawn").run(served.client)
    PhotoJob("in").run(
        served.client, on_result=lambda _, result: asked.append(bool(result.objects[0].mask))
    )
    assert asked == [False, None, None, True]


@pytest.mark.parametrize("out", ["r.jsonl", "r.json"])
def test_a_job_that_was_begun_before_there_were_masks_goes_on(served, image, folder, caplog, out):
    PhotoJob("in", out=out).run(served.client, masks=False)
    first, *rest = (progress := Path(f"{out}.progress")).read_text().splitlines(keepends=True)
    released = json.loads(first) | {"format": 2, "build": "earlier", "parameters": {}}
    progress.write_text("".join([json.dumps(released) + "\n", *rest]))
    image.save("in/8.png")
    assert PhotoJob("in", out=out, resume=True).run(served.client).done == 1
    assert Path(out).read_text().count('"counts"') == 3
    assert "have no masks" in caplog.text
