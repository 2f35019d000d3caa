"""Trained detectors of each family, from nothing but their file and their labels."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pooch
import pytest
from PIL import Image
from pycocotools import mask as rle

from closeup import CloseupError
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup_cli.main import run
from closeup_server.build.local_cascade import LocalCascade
from closeup_server.networks import catalogue, coco
from support import cascades, photos
from support.detectors import served_objects
from support.reference import overlap

EXAMPLES = Path(__file__).parents[3] / "examples"
ASTRONAUT = photos.REAL / "astronaut.png"


def plan_for(model, folder, keys):
    config_file = folder / "closeup.toml"
    config_file.write_text(f"[detector]\nmodel = {json.dumps(str(model))}\n{keys}")
    return cascades.plan_of(config_file).detector


def best(plan, rgb, label):
    """The served graph's best object of this label, once the plain loop has found the same."""
    plain = PlainDetector(plan)
    tensor = plain.letterbox(rgb)
    served, expected = (
        next(each for each in found if each.label == label)
        for found in (served_objects(plan, tensor, rgb), plain.detect(tensor, rgb.shape[:2]))
    )
    assert served.box == pytest.approx(expected.box, abs=0.2)
    assert served.score == pytest.approx(expected.score, abs=0.002)
    np.testing.assert_allclose(served.points, expected.points, atol=0.2)
    return served


def pixels_of(path):
    return np.asarray(Image.open(path).convert("RGB"))


@pytest.mark.parametrize(
    ("name", "keys", "score", "box"),
    [
        ("deimv2_atto.onnx", 'labels = "coco"', 0.65, (131, 220, 324, 540)),
        ("yolov8n_seg_int8.onnx", "", 0.78, (133, 202, 309, 545)),
        (
            "yolox_nano_2021.onnx",
            'labels = "coco"\ncolor_order = "rgb"\n'
            "mean = [0.485, 0.456, 0.406]\nstd = [0.229, 0.224, 0.225]",
            0.85,
            (132, 216, 318, 545),
        ),
    ],
    ids=["deim", "segmentation", "first yolox"],
)
def test_the_dog(data, models, tmp_path, name, keys, score, box):
    dog = best(plan_for(models(name), tmp_path, keys), pixels_of(data / "dog.jpg"), "dog")
    assert (dog.score, dog.box) == (pytest.approx(score, abs=0.06), pytest.approx(box, abs=8))


def test_the_masks_of_the_dog_and_the_bicycle(data, models, tmp_path):
    (tmp_path / "closeup.toml").write_text(f'detector.model = "{models("yolov8n_seg_int8.onnx")}"')
    plan = cascades.plan_of(tmp_path / "closeup.toml")
    cascade = LocalCascade(plan, None)
    findings = cascade.search(cascade.read((data / "dog.jpg").read_bytes()).photo).findings
    masks = {plan.detector.labels[x.class_id]: x.mask.encoded((576, 768)) for x in findings.objects}
    areas = [rle.area(masks[label]) for label in ("dog", "bicycle")]
    assert areas == pytest.approx([38_500, 46_400], rel=0.02)


@pytest.mark.parametrize(
    ("name", "score", "box", "points"),
    [
        ("ultraface_320.onnx", 1, (179, 63, 269, 173), 0),
        ("scrfd_500m.onnx", 0.8, (180, 60, 272, 180), 5),
    ],
)
def test_the_astronaut_s_face(models, tmp_path, name, score, box, points):
    face = best(plan_for(models(name), tmp_path, 'labels = ["face"]'), pixels_of(ASTRONAUT), "face")
    assert (face.score, face.box) == (pytest.approx(score, abs=0.02), pytest.approx(box, abs=2))
    eyes_nose_mouth = [(205, 100), (248, 103), (224, 127), (201, 141), (240, 146)][:points]
    np.testing.assert_allclose([each[:2] for each in face.points], eyes_nose_mouth, atol=6)


def test_yunet_gives_what_opencv_does(models, tmp_path):
    rgb = cv2.resize(pixels_of(ASTRONAUT), (640, 640))
    reference = cv2.FaceDetectorYN.create(str(models("yunet_640.onnx")), "", (640, 640), 0.6)
    ((x, y, width, height, *points, score),) = reference.detect(rgb[..., ::-1].copy())[1]

    face = best(plan_for(models("yunet_640.onnx"), tmp_path, 'labels = ["face"]'), rgb, "face")
    assert face.box == pytest.approx((x, y, x + width, y + height), abs=0.2)
    assert face.score == pytest.approx(score, abs=1e-3)
    np.testing.assert_allclose(face.points, np.c_[np.reshape(points, (5, 2)), [1] * 5], atol=0.2)


def test_the_catalogue_s_yunet_needs_no_keys(models, tmp_path):
    own = plan_for(models("yunet_640.onnx"), tmp_path, 'labels = ["face"]')
    listed, rgb = plan_for("yunet", tmp_path, ""), pixels_of(ASTRONAUT)
    assert (listed.labels, listed.points, listed.min_score) == (["face"], 5, 0.6)
    assert best(listed, rgb, "face") == best(own, rgb, "face")
    assert catalogue.DETECTORS["yunet"].weights.sha256 == pooch.file_hash(own.source.weights)


def test_a_plate_and_its_corners(data, models, tmp_path):
    plan = plan_for(models("plates_640.onnx"), tmp_path, 'labels = ["one line", "two lines"]')
    plate = best(plan, pixels_of(next((data / "plates").glob("K73519.*"))), "one line")
    assert plate.box == pytest.approx((78, 557, 234, 633), abs=6)
    (x1, y1), (x2, y2) = plate.box[:2], plate.box[2:]
    corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    np.testing.assert_allclose([each[:2] for each in plate.points], corners, atol=30)


def test_labels_that_would_shift_the_class_ids_are_noticed(models, tmp_path, caplog):
    deim = models("deimv2_atto.onnx")
    with pytest.raises(CloseupError, match=r"has 80 classes, .* 81 labels\. The first is 'none'"):
        plan_for(deim, tmp_path, f"labels = {['none', *coco.LABELS]}")
    plan_for(deim, tmp_path, f"labels = {list(coco.LABELS[1:])}")
    assert "has 80 classes, but detector.labels gives 79 labels" in caplog.text


def test_spare_labels_that_the_first_release_took_only_warn(models, tmp_path, caplog):
    model = onnx.load(models("yolo26n_int8.onnx"))
    del model.metadata_props[:]
    onnx.save(model, path := tmp_path / "bare.onnx")
    plan = plan_for(path, tmp_path, f"labels = {[*coco.LABELS, 'none']}")
    assert best(plan, pixels_of(ASTRONAUT), "person").score > 0.5
    assert "has 80 classes, but detector.labels gives 81 labels" in caplog.text


def test_a_size_that_the_network_can_t_take_is_named(models, tmp_path):
    model = onnx.load(models("yunet_640.onnx"))
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_param = "any"
    onnx.save(model, path := tmp_path / "any.onnx")
    with pytest.raises(CloseupError, match=r"at the size \[300, 500\].*multiples of 32"):
        plan_for(path, tmp_path, 'labels = ["face"]\nsize = [300, 500]')
    plan = plan_for(path, tmp_path, 'labels = ["face"]\nsize = [320, 480]')
    assert best(plan, pixels_of(ASTRONAUT), "face").box == pytest.approx((181, 54, 274, 178), abs=7)


def test_scores_that_quantisation_has_collapsed_are_refused(models, tmp_path):
    with pytest.raises(CloseupError, match=r"share one scale: a score can only be 0, 1\.66"):
        plan_for(models("yolov8n_collapsed.onnx"), tmp_path, "")


def test_fastestdet_without_its_decoder_is_refused(models, tmp_path):
    with pytest.raises(CloseupError, match=r"\[1, 85, 22, 22\].*raw feature.*detector\.decoder"):
        plan_for(models("fastestdet.onnx"), tmp_path, 'labels = "coco"')


@pytest.mark.usefixtures("_one_core")
def test_the_decoder_example(data, models, tmp_path):
    folder = shutil.copytree(EXAMPLES / "decoder", tmp_path / "decoder")
    shutil.copy(models("fastestdet.onnx"), folder)
    config_file = folder / "closeup.toml"
    with cascades.serve(cascades.build(config_file)) as served:
        (dog,) = (x for x in served.predict(data / "dog.jpg").objects if x.label == "dog")
        flags = ["--config", config_file, "--url", served.server.grpc_url, "--out", tmp_path]
        assert run(list(map(str, ["check", data / "dog.jpg", *flags]))) == 0
    assert dog.score == pytest.approx(0.81, abs=0.02)
    assert dog.box == pytest.approx((126, 201, 334, 536), abs=3)


@pytest.mark.parametrize("layout", cascades.LAYOUTS)
def test_scrfd_finds_a_face_that_fills_the_photo(models, tmp_path, layout):
    with Image.open(ASTRONAUT) as whole:
        close = whole.crop((178, 65, 272, 172)).resize((752, 856), Image.BILINEAR)
        selfie = Image.new("RGB", (1000, 856))
        selfie.paste(close)
        selfie.paste(whole.crop((130, 20, 330, 220)), (780, 600))
        pictures = {"close": close, "selfie": selfie, "whole": whole.copy()}
    for name, picture in pictures.items():
        picture.save(tmp_path / f"{name}.png")
    table = f"model = {json.dumps(str(models('scrfd_500m.onnx')))}\nlabels = ['face']"
    (config := tmp_path / "closeup.toml").write_text(f"[detector]\n{table}\n[parts.again]\n{table}")
    with cascades.serve(cascades.build(config, layout=layout)) as served:
        found = [served.predict(tmp_path / f"{name}.png").objects for name in pictures]
        # Weak boxes all over the face must not keep it from being found.
        best, *weak = served.predict(close, min_score=0.02, classifiers=[]).objects
        assert (best.box, len(weak) > 3) == (found[0][0].box, True)
        flags = [f"--config={config}", f"--url={served.server.grpc_url}", f"--out={tmp_path}/out"]
        assert run(["check", *(f"{tmp_path}/{name}.png" for name in pictures), *flags]) == 0
    assert list(map(len, found)) == [1, 2, 1]
    assert overlap(found[0][0].box, (0, 0, 752, 856)) > 0.75
    # A face fills its own box too.
    for face in (each for faces in found for each in faces):
        (again,) = face.parts["again"]
        assert overlap(again.box, face.box) > 0.75
