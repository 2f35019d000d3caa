"""Opens each shape of each format with other people's readers, and with `closeup eval`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import supervision as sv
from pycocotools import mask as rle
from pycocotools.coco import COCO

from closeup import CloseupError, Mask
from closeup.accuracy import evaluate_detector
from closeup.accuracy.truth import yolo
from closeup.photos.dataset import outlines
from closeup.photos.dataset.label_studio import LabelStudioWriter
from closeup.photos.dataset.samples import Schema
from support import datasets, photos, shapes
from support.folders import contents, put, write


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return datasets.write_config(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def served(config):
    with datasets.serve(config) as served:
        yield served


@pytest.fixture
def objects_in(job, served):
    """Writes the data set `set`, and gives the objects that its first photo must have."""

    def run(form, part=None, **options):
        write("in/a.png", datasets.PHOTO)
        # The parts would find their objects on the whole photo, which `if_empty` gives.
        if not part:
            put("in/empty.png", colour=None)
        options |= {"dataset": "set", "dataset_format": form, "dataset_by": part}
        assert job("in", server=served.client, **options).ok
        objects = served.predict(datasets.PHOTO).objects
        objects = objects[1].parts[part] if part else objects
        assert len(objects) > 1
        return objects

    return run


def by_supervision(form, **options):
    """The first photo's labels and detections."""
    if form == "yolo":
        dataset = sv.DetectionDataset.from_yolo(
            "set/images", "set/labels", "set/data.yaml", **options
        )
    else:
        dataset = sv.DetectionDataset.from_coco("set/images", "set/annotations.json")
    found = {Path(path).name: detections for path, _, detections in dataset}
    assert found.keys() == contents("in").keys()
    assert not any(len(each) for name, each in found.items() if name != "a.png")
    return [dataset.classes[each] for each in found["a.png"].class_id], found["a.png"]


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("form", ["yolo", "coco"])
@pytest.mark.parametrize("part", [None, "pose"])
def test_supervision_reads_the_boxes_and_their_odd_labels(objects_in, form, part):
    objects = objects_in(form, part, masks=False)
    labels, found = by_supervision(form)
    assert labels == [each.label for each in objects]
    assert found.xyxy == pytest.approx(np.array([each.box for each in objects]), abs=0.01)
    assert found.mask is None


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_supervision_reads_the_masks(objects_in, form):
    objects = objects_in(form)
    _, found = by_supervision(form)
    for mask, each in zip(found.mask, objects, strict=True):
        assert overlap(mask, each.mask.to_array()) > 0.97


def test_supervision_reads_the_rotated_boxes(objects_in):
    objects = objects_in("yolo", "ship")
    corners = by_supervision("yolo", is_obb=True)[1].data["xyxyxyxy"]
    assert corners == pytest.approx(np.array([each.points for each in objects])[..., :2], abs=0.01)


def test_pycocotools_reads_the_masks_and_takes_results(objects_in):
    objects = objects_in("coco")
    coco = COCO("set/annotations.json")
    assert [len(each["segmentation"]) for each in coco.anns.values()] == [2, 1]
    for annotation, each in zip(coco.anns.values(), objects, strict=True):
        assert overlap(coco.annToMask(annotation) > 0, each.mask.to_array()) > 0.98
        assert annotation["area"] == rle.area(each.mask.to_dict())
    assert len(coco.loadRes([{**coco.anns[1], "score": 1}]).anns) == 1


def test_pycocotools_reads_a_rotated_box_as_its_polygon(objects_in):
    objects = objects_in("coco", "ship")
    coco = COCO("set/annotations.json")
    for annotation, each in zip(coco.anns.values(), objects, strict=True):
        corners = np.reshape(annotation["segmentation"], (4, 2))
        assert shapes.overlap_of(corners, np.array(each.points)[:, :2]) > 0.999
        assert annotation["area"] == pytest.approx(coco.annToMask(annotation).sum(), rel=0.02)


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_a_point_is_seen_or_left_out(objects_in, form):
    points = np.array([each.points for each in objects_in(form, "pose")])
    is_seen = points[..., 2:] >= 0.5
    assert 0 < is_seen.mean() < 1
    if form == "yolo":
        written = np.loadtxt("set/labels/a.txt")[:, 5:].reshape(points.shape) * (640, 480, 1)
    else:
        coco = COCO("set/annotations.json")
        written = np.reshape([each["keypoints"] for each in coco.anns.values()], points.shape)
        assert [x["num_keypoints"] for x in coco.anns.values()] == is_seen.sum((1, 2)).tolist()
        assert len(coco.cats[1]["keypoints"]) == points.shape[1]
    points[..., 2] = 2
    assert written == pytest.approx(points * is_seen, abs=0.01)


@pytest.mark.parametrize("part", ["ship", "pose"])
def test_eval_reads_each_shape_as_its_box(objects_in, part):
    objects = objects_in("yolo", part)
    truth = yolo.read(Path("set/data.yaml"), None, Path("set"), [])
    boxes = truth.in_pixels(Path("set/images/a.png"), 640, 480)
    assert [each.label for each in boxes] == [each.label for each in objects]
    corners = sv.xywh_to_xyxy(np.array([each.xywh for each in boxes]))
    assert corners == pytest.approx(np.array([each.box for each in objects]), abs=0.11)


@pytest.mark.parametrize(("form", "file"), [("yolo", "data.yaml"), ("coco", "annotations.json")])
def test_a_detector_agrees_with_its_own_labels(objects_in, served, config, form, file):
    objects_in(form)
    truth = {form: f"set/{file}"}
    report = evaluate_detector("set", **truth, config=config, url=served.server.grpc_url)
    assert report.summary["mAP"] == pytest.approx(100)
    assert report.masks.summary["mAP"] == pytest.approx(100)


def test_a_classifier_names_the_objects_that_it_applies_to(job, served, caplog):
    write("in/a.png", photos.painted((640, 480), red=(0, 0, 320, 240), green=(320, 240, 640, 480)))
    write("in/small.png", photos.painted((640, 480), red=(0, 0, 32, 32)))
    job("in", server=served.client, dataset="set", dataset_by="level", masks=False)
    truth = yolo.read(Path("set/data.yaml"), None, Path("set"), [])
    assert [[x.label for x in each] for each in truth.boxes.values()] == [["level 255"], ["(none)"]]
    assert "have the class (none): 1." in caplog.text


def test_masks_and_boxes_never_mix(objects_in):
    objects_in("yolo")
    with pytest.raises(CloseupError, match="holds masks, and this job gives boxes"):
        objects_in("yolo", masks=False)


def test_label_studio_s_regions_name_tags_and_labels_of_its_configuration(objects_in):
    """tests/upstream/test_label_studio.py holds the rest to Label Studio's own SDK."""
    objects = objects_in("label-studio", "pose")
    config = ElementTree.parse("set/label_config.xml")
    assert not any("$" in each.get("value") for each in config.iter("Label"))
    (task,) = json.loads(Path("set/tasks.json").read_text())
    labels = []
    for region in task["predictions"][0]["result"]:
        tag = config.find(f"*[@name='{region['from_name']}']")
        (label,) = region["value"][tag.tag.lower()]
        assert label in [each.get("alias", each.get("value")) for each in tag]
        labels += [label] * ("parentID" not in region)
    assert labels == [each.label for each in objects]


def test_a_label_that_xml_cannot_hold_is_refused(tmp_path):
    with pytest.raises(CloseupError, match="XML can't hold"):
        LabelStudioWriter(tmp_path, Schema(["a\x1bb"], "boxes"))


@pytest.mark.parametrize("scale", [1, 9])
def test_an_outline_keeps_each_piece_but_no_hole_or_speck(scale):
    def drawn(*discs):
        pixels = np.zeros((200 * scale, 300 * scale), np.uint8)
        for x, y, radius, value in discs:
            cv2.circle(pixels, (x * scale, y * scale), radius * scale, value, -1)
        return pixels

    pieces = (60, 100, 70, 1), (200, 40, 30, 1), (280, 190, 25, 1)
    pixels = drawn(*pieces, (60, 100, 30, 0), (60, 100, 15, 1), (200, 150, 1, 1))
    counts = rle.encode(np.asfortranarray(pixels))["counts"].decode()
    polygons = outlines.trace(Mask(size=pixels.shape, counts=counts), (0, 9.5, *pixels.shape[::-1]))
    assert len(polygons) == 3
    corners = outlines.joined(polygons)
    assert len(corners) < 150
    filled = rle.decode(rle.frPyObjects([np.ravel(corners).tolist()], *pixels.shape))[..., 0]
    assert overlap(filled, drawn(*pieces)) > 0.97
