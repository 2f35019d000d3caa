"""Exports with masks or rotated boxes: their graphs in every form, and their keys."""

from dataclasses import replace

import numpy as np
import pytest

from closeup import CloseupError
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup_cli.main import run
from closeup_runtime.cascade import windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.settings import Selection
from closeup_server.build import local_cascade, served_graphs
from closeup_server.build.served_crops import ServedCrops
from closeup_server.plan.execution import Execution
from support import cascades, cuda_kernels, heads, native_rules, networks, photos, shapes

PHOTO_HW = (200, 384)
BLANK = np.zeros((heads.HEIGHT, heads.WIDTH, 3), np.uint8)
SEGMENTERS = {
    "yolov8": heads.yolov8_segmentation(),
    "yolov5": heads.yolov5_segmentation(),
    "yolo26": heads.yolo26_segmentation(),
}
FILL = """[classifiers.x]
model = "pixels.onnx"
output = "features"
mean = 0
std = 1
background = "fill"
"""


def configure(folder, outputs, keys="", **metadata):
    networks.with_metadata(heads.write(folder / "x.onnx", outputs), names=heads.LABELS, **metadata)
    networks.save(folder / "pixels.onnx", [1, 3, 8, 8], "output = Flatten(images)")
    (folder / "closeup.toml").write_text(f'[detector]\nmodel = "x.onnx"\n{keys}')
    return folder / "closeup.toml"


def plan_of(folder, outputs, keys="", **metadata):
    return cascades.plan_of(configure(folder, outputs, keys, **metadata))


def objects_in_each_form(plan, photo_hw):
    """From the ensemble's one graph, from the fused layout's, and from the two for TensorRT."""
    seen, tensor = windows.all_of(photo_hw), np.zeros((2, 3, heads.HEIGHT, heads.WIDTH), "f")
    selections = [Selection(0.3, {}, None, 20, plan.drops_doubles)] * 2
    window = windows.onto(seen, plan.fitting(None))[[0, 0]]
    for_tensorrt = replace(plan, execution=Execution("fp32", "tensorrt"))
    for own, layout in ((plan, "ensemble"), (plan, "fused"), (for_tensorrt, "ensemble")):
        graphs = served_graphs.detector(own, False, 20, layout=layout)
        tables = local_cascade.to_rows(own, graphs)(tensor)
        assert tables.shape == (2, *graphs[-1].output_dims)
        yield boxes.read(tables, window, seen[[0, 0]], selections, plan.reader)[1][0]
    assert cuda_kernels.host_steps(graphs[-1].model) <= {"NonMaxSuppression"}


@pytest.mark.parametrize("name", SEGMENTERS)
@pytest.mark.parametrize("keys", ["", 'nms = "all_classes"'])
def test_each_object_gets_the_mask_of_its_own_row(tmp_path, name, keys):
    table, prototypes = SEGMENTERS[name].values()
    table = table.T if name == "yolov8" else table
    own_rows = [0, 1] if name == "yolo26" else [-3, 7]
    plan = plan_of(tmp_path, SEGMENTERS[name], keys).detector
    for found in objects_in_each_form(plan, PHOTO_HW):
        for each, weights in zip(found, table[own_rows, -8:], strict=True):
            logits = np.tensordot(weights, prototypes, 1)
            expected = shapes.enlarged(logits, PHOTO_HW, (0, -28, 384, 228), each.box_xyxy)
            assert 1000 < (expected > 0).sum() < np.isfinite(expected).sum() - 1000
            shapes.assert_is_mask(each.mask.encoded(PHOTO_HW), expected)
    plain = PlainDetector(plan).detect(BLANK, PHOTO_HW)[-1]
    in_check = plain.mask.at(np.arange(384), np.arange(200), each.box_xyxy)
    assert (in_check != (expected > 0)).sum() <= 2


def test_without_masks_the_prototypes_are_not_even_computed(tmp_path):
    plan = plan_of(tmp_path, SEGMENTERS["yolov8"], "masks = false").detector
    (graph,) = served_graphs.detector(plan, False, 20)
    assert graph.output_dims == (21, 6)
    assert not any("output1" in each.name for each in graph.model.graph.initializer)


def test_masks_change_the_digest_only_where_they_are_served(tmp_path):
    def digest(keys):
        return plan_of(tmp_path, SEGMENTERS["yolov8"], keys).digest()

    assert digest("") == digest("masks = true") != digest("masks = false")
    assert digest("tiles = 64") == digest("tiles = 64\nmasks = false")
    assert digest(FILL) != digest(FILL.replace('"fill"', '"keep"'))


@pytest.mark.parametrize(
    ("outputs", "keys", "cause"),
    [
        (SEGMENTERS["yolov8"], "tiles = 64", "masks can't go with tiles"),
        ({**heads.rf_detr(), "masks": np.ones((50, 8, 8))}, "", "only in YOLO's form"),
    ],
    ids=["tiles", "rf-detr"],
)
def test_where_masks_can_t_be_had_the_boxes_still_are(tmp_path, caplog, outputs, keys, cause):
    assert not plan_of(tmp_path, outputs, f"{keys}\nmasks = false").detector.masks
    assert cause not in caplog.text
    assert not plan_of(tmp_path, outputs, keys).detector.masks
    assert cause in caplog.text
    with pytest.raises(CloseupError, match=rf"detector\.masks is true, but .*{cause}"):
        plan_of(tmp_path, outputs, f"{keys}\nmasks = true")


@pytest.mark.parametrize(
    ("outputs", "keys", "message"),
    [
        (heads.yolov8(), "masks = true", r"x\.onnx has none"),
        (heads.yolov8(), FILL, r'x\.background = "fill" needs masks, but \[detector\] gives none'),
        (SEGMENTERS["yolov8"], f"masks = false\n{FILL}", "needs masks"),
        (SEGMENTERS["yolov8"], f"tiles = 64\n{FILL}", "needs masks"),
        (SEGMENTERS["yolov8"], FILL.replace("features", "text"), "can't go with output"),
        (SEGMENTERS["yolov8"], 'family = "obb"', "exported for the task 'segment'"),
    ],
    ids=range(6),
)
def test_keys_that_can_t_go_together(tmp_path, outputs, keys, message):
    with pytest.raises(CloseupError, match=message):
        plan_of(tmp_path, outputs, keys, task="segment" if len(outputs) > 1 else "detect")


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize(
    ("keys", "metadata", "ships"),
    [
        ("", {"task": "obb"}, [0, 1, 2]),
        ('family = "obb"', {}, [0, 1, 2]),
        ('family = "yolo11"\nnms = "all_classes"\nnms_iou = 0.02', {"task": "obb"}, [0, 1]),
    ],
)
def test_nms_compares_rotated_boxes_and_not_their_hulls(
    tmp_path, is_finished, keys, metadata, ships
):
    plan = plan_of(tmp_path, shapes.ship_outputs(is_finished), keys, **metadata).detector
    for found in objects_in_each_form(plan, (2 * heads.HEIGHT, 2 * heads.WIDTH)):
        assert [each.angle for each in found] == [40, 40, -40][: len(ships)]
        for each, ship in zip(found, shapes.SHIPS[ships], strict=True):
            expected = 2 * shapes.corners_of(*ship[:5])
            assert (each.score, each.class_id) == pytest.approx(ship[5:])
            assert shapes.overlap_of(np.array(each.points)[:, :2], expected) > 0.99
            assert each.box_xyxy == pytest.approx([*expected.min(0), *expected.max(0)], abs=0.06)
    in_check = PlainDetector(plan).detect(BLANK, (2 * heads.HEIGHT, 2 * heads.WIDTH))
    np.testing.assert_allclose([x.points for x in in_check], [x.points for x in found], atol=0.06)


def test_a_crowd_of_rotated_boxes_says_what_its_cap_dropped(tmp_path):
    grid = np.indices((60, 70)).reshape(2, -1).T * 2.0
    rows = np.c_[
        grid[:, ::-1] + 1, np.ones_like(grid), np.linspace(0.9, 0.1, 4200), 0 * grid, np.ones(4200)
    ]
    plan = plan_of(tmp_path, {"output0": rows.T}, task="obb").detector
    run_graphs = local_cascade.to_rows(plan, served_graphs.detector(plan, False, 300))
    tables, seen = run_graphs(np.zeros((1, 3, 128, 192), "f")), windows.all_of((128, 192))
    for score, count, is_cut in ((0.8, 525, False), (0.1, 3839, True)):
        selection = Selection(score, {}, None, 5000)
        ((found, lost),) = boxes.read(
            tables, windows.onto(seen, plan.fitting(None)), seen, [selection], plan.reader
        )
        assert (len(found), lost) == (count, is_cut)


@pytest.mark.parametrize("layout", cascades.LAYOUTS)
def test_a_gpu_repository_obeys_the_native_rules(tmp_path, layout):
    config_file, out = shapes.write_config(tmp_path), tmp_path / "gpu"
    config_file.write_text(f'layout = "{layout}"' + config_file.read_text())
    assert run(["build", "--config", str(config_file), "--device=gpu", f"--out={out}"]) == 0
    if layout == "ensemble":
        native_rules.check(out)
    else:
        assert "MASKS" in (out / "closeup/1/steps/closeup_crop_alone/config.json").read_text()


@pytest.mark.parametrize("keys", ['resize = "pad"', 'interpolation = "bicubic"\nresize = "pad"'])
def test_a_build_learns_from_crops_without_their_background(tmp_path, keys):
    shapes.paint_segmenter(tmp_path / "paint.onnx")
    networks.save(tmp_path / "pixels.onnx", [1, 3, 40, 80], "output = Flatten(images)")
    detector = f'[detector]\nmodel = "paint.onnx"\nlabels = {networks.PAINT_LABELS}\n'
    (tmp_path / "closeup.toml").write_text(f"{detector}{FILL}fill = 51\n{keys}")
    served = ServedCrops(cascades.plan_of(tmp_path / "closeup.toml"), "x")
    (crop,) = served.found(photos.encode(shapes.discs((320, 320), red=(40, 60, 240, 260))))
    from_centre = np.hypot(*(np.indices((40, 80)).T - (19.5, 39.5)).T)
    np.testing.assert_allclose(crop.tensor[0][:, from_centre > 20.5], 0.2, atol=1e-6)
    np.testing.assert_allclose(crop.tensor[0, 0][from_centre < 18], 1, atol=0.02)
