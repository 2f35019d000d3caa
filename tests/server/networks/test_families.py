"""Each family on a generated export with known answers, at a size that no real file has."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from onnx import TensorProto

from closeup import CloseupError
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup_cli.main import run
from closeup_server import local
from closeup_server.build import served_graphs
from closeup_server.config.changes import Changes
from closeup_server.graphs.graph import Normalisation
from closeup_server.networks import coco
from closeup_server.networks.detectors import families
from closeup_server.networks.exports import adapt
from closeup_server.plan.execution import Execution
from support import cascades, cuda_kernels, heads, native_rules, networks
from support.detectors import served_objects

BLANK = np.zeros((heads.HEIGHT, heads.WIDTH, 3), np.uint8)
FRACTIONS = 'box_units = "fractions"'
YOLOV8 = 'family = "yolov8"'


class Case(NamedTuple):
    family: str
    outputs: dict
    classes: int = 3
    point_fields: int = 0
    keys: str = ""
    file: dict | None = None
    metadata: dict | None = None


POSE = {"task": "pose", "kpt_shape": [5, 3], "names": heads.LABELS}
CASES = {
    "yolov5 in fractions": Case("yolov5", heads.yolov5(heads.SCALE), keys=FRACTIONS),
    "yolov5 with landmarks": Case("yolov5_face", heads.yolov5_face(), point_fields=2),
    "yolov5 for faces": Case("yolov5_face", heads.yolov5_face(1), 1, 2, "points = 5"),
    "yolov5 segmentation": Case("yolov5", heads.yolov5_segmentation()),
    "yolov6": Case("yolov6", heads.yolov6()),
    "yolov6 of one class": Case("yolov6", heads.yolov6(1), 1),
    "yolov8 in fractions": Case("yolov8", heads.yolov8(heads.SCALE), keys=FRACTIONS),
    "yolov8 in rows": Case("yolov8", heads.yolov8_in_rows(), keys=YOLOV8),
    "yolov8 in rows, of one class": Case("yolov8", heads.yolov8_in_rows(1), 1, keys=YOLOV8),
    "pose": Case("yolov8", heads.yolov8_pose(), point_fields=3, metadata=POSE),
    "pose without metadata": Case("yolov8", heads.yolov8_pose(), point_fields=3),
    "pose without scores": Case("yolov8", heads.yolov8_pose(False), 3, 2, "points = 5"),
    "yolov9": Case("yolov8", heads.yolov9()),
    "yolo26 pose": Case("yolo26", heads.yolo26_pose(), point_fields=3, metadata=POSE),
    "yolo26 segmentation": Case("yolo26", heads.yolo26_segmentation()),
    "deepstream": Case("deepstream", heads.deepstream()),
    "deepstream of one class": Case("deepstream", heads.deepstream(1), 1),
    "deepstream's yolov5 of one class": Case("deepstream", heads.deepstream(1, 3), 1),
    "early deepstream": Case("deepstream", heads.early_deepstream()),
    "yolo-nas": Case("ssd", heads.yolo_nas()),
    "yolo-nas of four classes": Case("ssd", heads.yolo_nas(4), 4),
    "yolo-nas with nms": Case(
        "ssd", heads.yolo_nas_with_nms(), file={"has_nms": True, "dtype": TensorProto.UINT8}
    ),
    "ultraface": Case("ssd", heads.ultraface()),
    "detr": Case("detr", heads.detr(), file={"side_input": "mask"}),
    "rf-detr": Case("detr", heads.rf_detr()),
    "rf-detr of four classes": Case("detr", heads.rf_detr(classes=4), 4),
    "rf-detr with a spare first class": Case("detr", heads.rf_detr(spare=0)),
    "rf-detr with a spare last class": Case("detr", heads.rf_detr(spare=3)),
    "rt-detr": Case("detr", heads.rt_detr(), file={"side_input": "size"}),
    "rt-detr without a size": Case("detr", heads.rt_detr()),
    "ultralytics' rt-detr": Case("detr", heads.ultralytics_rt_detr()),
    "yunet": Case("yunet", heads.yunet(), 1, 2),
    "scrfd": Case("scrfd", heads.scrfd(), 1, 2),
    "scrfd without a batch axis": Case("scrfd", heads.scrfd(), 1, 2, file={"has_batch": False}),
    "scrfd without points": Case("scrfd", heads.scrfd(False), 1),
}


def configure(folder, case, keys=""):
    path = heads.write(folder / "x.onnx", case.outputs, **case.file or {})
    if case.metadata:
        networks.with_metadata(path, **case.metadata)
    labels = "" if "labels" in keys else f"labels = {list('abcd'[: case.classes])}"
    text = f'[detector]\nmodel = "x.onnx"\n{labels}\n{case.keys}\n{keys}'
    (folder / "closeup.toml").write_text(text)
    return folder / "closeup.toml"


def plan_of(folder, case, keys=""):
    return cascades.plan_of(configure(folder, case, keys)).detector


def both_sides(plan):
    return served_objects(plan, BLANK, BLANK), PlainDetector(plan).detect(BLANK, BLANK.shape[:2])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_is_recognised_and_gives_the_known_objects(tmp_path, case):
    plan = plan_of(tmp_path, case)
    assert plan.source.family.name == case.family
    points = heads.POINTS.copy() if case.point_fields else np.empty((2, 0))
    if case.point_fields == 2:
        points[..., 2] = 1
    for found in both_sides(plan):
        assert [each.class_id for each in found] == list(heads.CLASS_IDS % case.classes)
        np.testing.assert_allclose([each.box for each in found], heads.BOXES, atol=0.06)
        np.testing.assert_allclose([each.score for each in found], heads.SCORES, atol=1e-4)
        np.testing.assert_allclose([each.points for each in found], points, atol=0.06)

    if not adapt.has_nms(plan.source.load()):
        on_a_gpu = replace(plan, execution=Execution("fp32", "tensorrt"))
        _, decoding = served_graphs.detector(on_a_gpu, False, 300)
        assert cuda_kernels.host_steps(decoding.model) <= {"NonMaxSuppression"}


def test_the_cases_cover_every_family():
    names = {each.name for each in families.FAMILIES}
    # test_detector_exports.py has YOLOX, and test_shapes.py the rotated boxes.
    assert {each.family for each in CASES.values()} == names - {"yolox", "obb"}


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("yolov6", 'family = "yolov5"', 'It looks like "yolov6"'),
        ("yunet", "points = 4", r"detector\.points is 4, but .* 5 points"),
        ("yolov5 with landmarks", "points = 3", r"don't hold 3 points. Is detector\.points right"),
        ("yolo-nas", FRACTIONS, r"detector\.box_units .* with boxes in pixels"),
        ("scrfd", FRACTIONS, r"detector\.box_units .* offsets"),
        ("rt-detr", "labels = ['a']", r"3 classes or more, but detector\.labels gives 1"),
        ("ultraface", "labels = ['a']", r"has 3 classes, but detector\.labels gives 1"),
    ],
)
def test_a_key_that_contradicts_the_file_is_named(tmp_path, name, keys, message):
    with pytest.raises(CloseupError, match=message):
        plan_of(tmp_path, CASES[name], keys)


def test_yolov8_in_rows_is_not_guessed(tmp_path):
    with pytest.raises(CloseupError, match=r'set detector\.family = "yolox" or .*"yolov8"'):
        plan_of(tmp_path, Case("", heads.yolov8_in_rows()))


def test_a_background_that_only_the_labels_suggest_is_named(tmp_path, caplog):
    plan_of(tmp_path, CASES["ultraface"])
    assert "for the background" not in caplog.text
    plan_of(tmp_path, CASES["yolo-nas"], "labels = ['b', 'c']")
    assert "its first is taken for the background" in caplog.text


def test_a_part_s_refusal_names_its_own_table(tmp_path):
    config_file = configure(tmp_path, CASES["yunet"])
    part = '\n[parts.eye]\nmodel = "x.onnx"\nlabels = ["eye"]\npoints = 2'
    config_file.write_text(config_file.read_text() + part)
    with pytest.raises(CloseupError, match=r"parts\.eye\.points is 2"):
        cascades.plan_of(config_file)


def test_logits_for_coco_s_91_ids_go_with_its_80_labels(tmp_path):
    outputs = heads.rf_detr(classes=91)
    outputs["labels"][:, [18, 2]] = outputs["labels"][:, [2, 18]]
    plan = plan_of(tmp_path, Case("detr", outputs), 'labels = "coco"')
    # The second object has the id 0, which is no class of COCO's.
    for (dog,) in both_sides(plan):
        assert (dog.label, dog.class_id) == ("dog", coco.LABELS.index("dog"))


@pytest.mark.parametrize("spare", range(4))
def test_an_rf_detr_export_is_read_as_it_describes_itself(tmp_path, caplog, spare):
    columns = [each for each in range(4) if each != spare]
    described = {
        "class_id_to_name": dict(reversed(list(zip(columns, "xyz", strict=True)))),
        "means": [0.2, 0.4, 0.6],
        "stds": [0.2] * 3,
    }
    outputs = heads.rf_detr(spare=spare)
    # So high that it would pass for DETR's "no object".
    outputs["labels"][:, spare] = 9
    path = heads.write(tmp_path / "x.onnx", outputs)
    networks.with_metadata(path, rfdetr_inference=json.dumps(described))
    (tmp_path / "closeup.toml").write_text('detector.model = "x.onnx"')
    plan = cascades.plan_of(tmp_path / "closeup.toml").detector

    assert plan.source.family.normalisation == Normalisation((51, 102, 153), (51,) * 3)
    assert (plan.source.family.letterbox.antialias, caplog.text) == (False, "")
    for found in both_sides(plan):
        assert [each.label for each in found] == ["xyz"[each] for each in heads.CLASS_IDS]


def test_a_detector_from_a_flag_that_lacks_a_key_is_sent_to_init(tmp_path):
    path = heads.write(tmp_path / "my net.onnx", heads.yolov6())
    with pytest.raises(CloseupError, match=r"(?s)detector\.labels.*`closeup init '.*net\.onnx'`"):
        local.local_plan(None, Changes(detector=str(path)))


@pytest.mark.parametrize("name", ["yolov9", "rf-detr"])
def test_nms_across_classes_keeps_one_of_two_labels_for_a_box(tmp_path, name):
    rows = heads.Rows(queries=50)
    rows.cxcywh[0], rows.scores[0] = (51, 65, 60, 70), (0, 0.7, 0)
    outputs = {"output": np.c_[rows.cxcywh, rows.scores].T}
    if name == "rf-detr":
        outputs = {"a": rows.cxcywh / heads.SCALE, "b": heads.logit(rows.scores.clip(0.001))}
    for keys, labels in (("", "ca"), ('nms = "per_class"', "cba"), ('nms = "all_classes"', "ca")):
        for found in both_sides(plan_of(tmp_path, Case("", outputs), keys)):
            assert "".join(each.label for each in found) == labels


IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@pytest.mark.parametrize(
    ("name", "keys", "fit", "normalisation"),
    [
        ("rf-detr", "", "stretch", Normalisation(*IMAGENET)),
        (
            "rf-detr",
            'color_order = "bgr"',
            "stretch",
            Normalisation(*(x[::-1] for x in IMAGENET), True),
        ),
        ("rf-detr", 'mean = 0\nstd = 1\nresize = "pad"', "centred", Normalisation(std=(255,) * 3)),
        ("yunet", 'color_order = "RGB"\nresize = "stretch"', "stretch", Normalisation()),
        (
            "yolov6",
            'resize = "pad_corner"\nmean = 0.2',
            "top_left",
            Normalisation((51,) * 3, (255,) * 3),
        ),
        ("yolo-nas with nms", "std = 0.5", "centred", Normalisation()),
    ],
)
def test_the_feeding_keys_replace_the_family_s(tmp_path, caplog, name, keys, fit, normalisation):
    plan = plan_of(tmp_path, CASES[name], keys)
    assert (plan.fitting(None).fit, plan.source.family.normalisation) == (fit, normalisation)
    is_guess = name == "rf-detr" and "mean" not in keys
    assert ("doesn't say how its pixels are normalised" in caplog.text) == is_guess


def test_each_key_that_changes_the_answers_changes_the_digest(tmp_path):
    keys = ["", 'nms = "all_classes"', 'resize = "pad"', 'color_order = "rgb"', "mean = 0.1"]
    plans = [cascades.plan_of(configure(tmp_path, CASES["yunet"], each)) for each in keys]
    assert len({each.digest() for each in plans}) == len(keys)


@pytest.mark.parametrize("name", ["yunet", "rt-detr"])
@pytest.mark.parametrize("keys", ["", 'precision = "fp16"\naccelerator = "tensorrt"'])
def test_a_gpu_repository_obeys_the_native_rules(tmp_path, name, keys):
    config_file, out = configure(tmp_path, CASES[name], keys), tmp_path / "gpu"
    assert run(["build", "--config", str(config_file), "--device=gpu", f"--out={out}"]) == 0
    native_rules.check(out)
