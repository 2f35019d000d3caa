"""Detectors as people export them, built from generated graphs."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnxruntime.transformers import float16

from closeup import CloseupError
from closeup.accuracy.check.plain_detector import PlainDetector
from support import cascades, networks, photos, stages

NAMES = dict(enumerate(networks.PAINT_LABELS))
RED, BLUE = (100, 40, 400, 280), (500, 320, 700, 460)
PHOTO = photos.painted((800, 480), red=RED, blue=BLUE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my detector.onnx"


def configure(path, keys=""):
    path.with_name("closeup.toml").write_text(f'[detector]\nmodel = "{path.name}"\n{keys}')
    return path.with_name("closeup.toml")


def assert_finds_the_paint(config_file, expected=((RED, 0.9), (BLUE, 0.7))):
    """Both the served graph and `closeup check`'s plain loop."""
    tensor, rows = stages.detect(cascades.build(config_file), PHOTO)
    plain = PlainDetector(cascades.plan_of(config_file).detector).detect(tensor, (480, 800))
    served = [(row[:4], row[4]) for row in rows.tolist()]
    for found in (served, [(each.box, each.score) for each in plain]):
        assert found == [
            (pytest.approx(box, abs=1), pytest.approx(score, abs=2e-3)) for box, score in expected
        ]
    assert rows[:, 5].tolist() == [0, 2][: len(rows)]


@pytest.mark.parametrize("layout", networks.LAYOUTS)
@pytest.mark.parametrize(("size_hw", "classes"), [((320, 320), 4), ((256, 320), 1)])
def test_every_layout_square_or_not_with_one_class_or_more(path, caplog, layout, size_hw, classes):
    networks.paint_detector(path, layout, size_hw, classes)
    if layout.startswith("yolox"):
        keys = f'family = "YOLOX"\nlabels = {networks.PAINT_LABELS[:classes]}'
    else:
        keys = ""
        networks.with_metadata(path, names=dict(list(NAMES.items())[:classes]))
    assert_finds_the_paint(configure(path, keys), [(RED, 0.9), (BLUE, 0.7)][:classes])
    assert ("served unbatched" in caplog.text) == (layout == "with_nms")


@pytest.mark.parametrize("layout", ["yolox", "yolov5", "yolov8", "yolo26"])
def test_the_family_is_read_from_the_output_alone(path, layout):
    networks.paint_detector(path, layout, (160, 160))
    plan = cascades.plan_of(configure(path, f"labels = {networks.PAINT_LABELS}"))
    assert plan.detector.source.family.name == layout


@pytest.mark.parametrize(("layout", "named"), [("yolov8", "yolo26"), ("with_nms", "yolo11")])
def test_a_model_s_name_covers_each_way_to_export_it(path, layout, named):
    networks.paint_detector(path, layout, (320, 320))
    assert_finds_the_paint(configure(path, f'family = "{named}"\nlabels = {networks.PAINT_LABELS}'))


def test_a_layout_that_others_share_is_asked_about(path):
    networks.paint_detector(path, "yolox_decoded", (160, 160))
    with pytest.raises(CloseupError, match=r'several kinds .* set detector\.family = "yolox"'):
        cascades.plan_of(configure(path, f"labels = {networks.PAINT_LABELS}"))


def test_fp16_with_unsorted_nodes(path):
    networks.convolution_yolox(path)
    keys = f"labels = {networks.PAINT_LABELS}"
    _, expected = stages.detect(cascades.build(configure(path, keys)), PHOTO)
    model = float16.convert_float_to_float16(onnx.load(path))
    nodes = list(model.graph.node)[::-1]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(model, path)

    _, outputs = stages.detect(cascades.build(configure(path, keys)), PHOTO)
    assert len(expected) > 10
    np.testing.assert_allclose(outputs[:, 4], expected[:, 4], atol=2e-3)


def test_a_detector_that_takes_bytes_gets_them_unscaled(path):
    model = onnx.load(networks.paint_detector(path, "yolov8", (320, 320)))
    scaling = onnx.helper.make_node("DequantizeLinear", ["pixels", "step"], ["images"])
    model.graph.node.insert(0, scaling)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(1 / 255, "f"), "step"))
    model.graph.input[0].name = "pixels"
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, path)
    assert_finds_the_paint(configure(path, f"labels = {networks.PAINT_LABELS}"))


def test_two_classes_of_one_name_do_not_suppress_each_other(path):
    networks.scripted_detector(path, [(9, 19, 40, 40, 0.9, 0), (9, 19, 40, 40, 0.8, 1)])
    plan = cascades.plan_of(configure(path, "labels = ['car', 'car', 'a', 'b']\nnms = 'per_class'"))
    found = PlainDetector(plan.detector).detect(np.zeros((64, 64, 3), np.uint8), (64, 64))
    assert [each.class_id for each in found] == [0, 1]


def test_weights_in_an_external_file(path):
    model = onnx.load(networks.paint_detector(path, "yolov8", (320, 320)))
    onnx.helper.set_model_props(model, {"names": str(NAMES)})
    onnx.save(model, path, save_as_external_data=True, location="weights.data")
    assert_finds_the_paint(configure(path))

    path.with_name("weights.data").unlink()
    with pytest.raises(
        CloseupError, match=r"keeps its weights in .*weights\.data, which is missing"
    ):
        cascades.plan_of(configure(path))


def test_dynamic_axes_take_their_size_from_the_metadata_or_are_asked_about(path):
    model = onnx.load(networks.paint_detector(path, "yolov8", (256, 320)))
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"axis_{axis}"
    onnx.save(model, path)
    networks.with_metadata(path, names=NAMES)
    with pytest.raises(CloseupError, match=r"any size\. Set detector\.size"):
        cascades.plan_of(configure(path))
    assert_finds_the_paint(configure(path, "size = [256, 320]"))
    networks.with_metadata(path, names=NAMES, imgsz=[256, 320])
    assert_finds_the_paint(configure(path))


def test_a_baked_batch_is_freed_from_resize_but_not_from_a_weight_s_reshape(path):
    body = """
        factors = Reshape(weights, shape)
        small = Resize <mode = "nearest"> (images, none, none, sizes)
        flat = Reshape(small, shape)
        scaled = Mul(flat, factors)
        scores = Sigmoid(scaled)
        output = Mul(scores, to_pixels)
    """
    constants = {"weights": np.full(252, 0.01), "none": np.empty(0), "sizes": [1, 3, 7, 12]}
    constants["to_pixels"] = [[32.0]] * 4 + [[1.0]] * 8
    networks.save(path, [1, 3, 32, 32], body, shape=[1, 12, 21], **constants)
    plan = cascades.plan_of(configure(path, f"labels = {list('abcdefgh')}"))
    assert plan.detector.source.load().batches


def constant_outputs(path, *arrays):
    body = "mean = ReduceMean(images)  zero = Sub(mean, mean)  one = Reshape(zero, scalar)"
    body += "".join(f" out_{n} = Add(one, values_{n})" for n in range(len(arrays)))
    outputs = [f"float{list(each.shape)} out_{n}" for n, each in enumerate(arrays)]
    constants = {f"values_{n}": each for n, each in enumerate(arrays)}
    return networks.save(path, [1, 3, 96, 96], body, outputs, scalar=[1], **constants)


CELLS = 189
PIXELS = np.random.default_rng(0).uniform(0, 96, (1, 300, CELLS))
OFFSETS = np.random.default_rng(0).normal(size=(1, 500, 4))


@pytest.mark.parametrize(
    ("outputs", "metadata", "message"),
    [
        ([np.zeros((1, 20, CELLS))], {"task": "semantic"}, "the task 'semantic'"),
        ([np.zeros((1, 10))], {"task": "classify"}, "is a classifier"),
        (
            [np.zeros((1, 56, CELLS))],
            {"names": {0: "person"}},
            r"names 1 classes.*detector\.points",
        ),
        ([PIXELS[:, :56]], {}, r"gives \[1, 56, 189\].*detector\.decoder"),
        ([PIXELS[..., :57]], {}, r"gives \[1, 300, 57\]"),
        ([np.zeros((1, 85, 12, 12)), np.zeros((1, 85, 6, 6))], {}, r"6, 6\].* raw feature maps"),
        ([np.full((1, 84, CELLS), 0.5)], {}, r'in fractions.*detector\.box_units = "fractions"'),
        (
            [np.full((1, 3 * CELLS, 85), 0.5)],
            {},
            r'in fractions.*detector\.box_units = "fractions"',
        ),
        ([np.tile([9, 9, 50, 50, -4.5, -6], (1, CELLS, 1))], {}, "scores look like logits"),
        ([OFFSETS, np.full((1, 500, 3), 0.2)], {}, "offsets from anchors"),
        ([np.tile([9, 9, 5, 5, 0.1, 0.2, -3, 2], (1, 3 * CELLS, 1))], {}, r"2 extra.*\.points"),
        ([np.zeros((1, 85, 22, 22))], {}, r"(?s)\[1, 85, 22, 22\].*yolov8 +\[4 \+ classes"),
        ([np.zeros((5, 7))], {}, "no batch axis"),
    ],
)
def test_what_is_no_supported_detector_is_refused(path, outputs, metadata, message):
    networks.with_metadata(constant_outputs(path, *outputs), **metadata)
    with pytest.raises(CloseupError, match=message):
        cascades.plan_of(configure(path))


def test_an_early_yolov5_s_raw_maps_are_ignored(path):
    constant_outputs(path, np.zeros((1, 3, 12, 12, 85)), np.zeros((1, 3 * CELLS, 85)))
    assert (
        cascades.plan_of(configure(path, 'labels = "coco"')).detector.source.family.name == "yolov5"
    )


def test_finished_boxes_get_no_second_nms_and_their_labels_are_counted(path):
    rows = np.array([[[0, 0, 50, 50, 0.8, 2], [1, 0, 50, 50, 0.9, 2], [0, 30, 9, 39, 0.4, 0]]])
    constant_outputs(path, rows)
    repository = cascades.build(configure(path, "labels = ['a', 'b', 'c']"))
    tensor, outputs = stages.detect(repository, PHOTO)
    assert outputs[:, 4] == pytest.approx([0.9, 0.8, 0.4])
    # Every row is taken, so the network may have had more.
    assert stages.cutoff(repository, tensor) == pytest.approx(0.4)
    with pytest.raises(CloseupError, match=r"has 3 classes or more, but detector\.labels gives 2"):
        cascades.plan_of(configure(path, "labels = ['a', 'b']"))


def test_metadata_is_never_evaluated(path, tmp_path):
    networks.paint_detector(path, "yolov8", (64, 64))
    networks.with_metadata(path, names=f"[open({str(tmp_path / 'ran')!r}, 'w').name] * 4")
    with pytest.raises(CloseupError, match="doesn't name its 4 classes"):
        cascades.plan_of(configure(path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("operator", "domain", "message"),
    [
        ("EfficientNMS_TRT", "TRT", "EfficientNMS_TRT of TRT, opset 1, in the node 'my node'"),
        ("Mish", "", "Mish of ai.onnx, opset 11, in the node 'my node'"),
        ("Det", "", "Det of ai.onnx, opset 11, in the node 'my node'"),
    ],
)
def test_an_operator_that_the_runtime_lacks_is_named(path, operator, domain, message):
    body = "x = Cast <to = 11> (images)  y = Identity(x)  output = Cast <to = 1> (y)"
    model = onnx.load(networks.save(path, [1, 3, 8, 8], body))
    node = model.graph.node[1]
    node.op_type, node.domain, node.name = operator, domain, "my node"
    model.opset_import.add(domain="TRT", version=1)
    onnx.save(model, path)
    with pytest.raises(CloseupError, match=message):
        cascades.plan_of(configure(path))


def checkpoint():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("best/data.pkl", b"")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("best.pt", checkpoint(), "a PyTorch checkpoint.*yolo export"),
        ("renamed.onnx", checkpoint(), "a PyTorch checkpoint"),
        ("old.bin", pickle.dumps({}, 2), "a PyTorch checkpoint"),
        ("best.engine", b'\x10\x01\x00\x00{"description": ', "a TensorRT engine.*the ONNX file"),
        ("a.onnx", b"ftrt" + bytes(60), "a TensorRT engine"),
        (
            "a.onnx",
            b"version https://git-lfs.github.com/spec/v1\n",
            "Git LFS pointer.*git lfs pull",
        ),
        ("a.onnx", b"\n<!DOCTYPE html>", "a web page"),
        ("a.safetensors", b'\x08\0\0\0\0\0\0\0{"a": 1}', "weights but no graph"),
        ("a.onnx", b"", "an empty file"),
        ("a.onnx", b"\x08\x07\x3a\xff\x7f\x0a", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_kind_of_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CloseupError, match=f"is not an ONNX model. It is .*{message}"):
        cascades.plan_of(configure(tmp_path / name))
