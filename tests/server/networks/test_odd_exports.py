"""Files that ONNX Runtime can't serve as they are."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from closeup import CloseupError
from closeup.accuracy.check import plain_text
from closeup.accuracy.check.plain_classifier import PlainClassifier
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup_runtime.cascade import text_rows
from closeup_runtime.cascade.heads import text as text_head
from closeup_runtime.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server.build import classifier_graph
from support import cascades, deeper, heads, networks
from support.detectors import served_objects


def plan_of(folder, text):
    (folder / "closeup.toml").write_text(text)
    return cascades.plan_of(folder / "closeup.toml")


@pytest.mark.parametrize("opset", [13, 22])
def test_a_statically_quantised_detector(tmp_path, opset):
    rows = heads.Rows()
    body = """
        in_bytes = QuantizeLinear(images, fine, zero)
        seen = DequantizeLinear(in_bytes, fine, zero)
        pooled = GlobalMaxPool(seen)
        brightest = Reshape(pooled, shape)
        raw_scores = Mul(brightest, all_scores)
        score_bytes = QuantizeLinear(raw_scores, fine, zero)
        scores = DequantizeLinear(score_bytes, fine, zero)
        nothing = Sub(scores, scores)
        first = Gather <axis = 2> (nothing, thrice)
        raw_boxes = Add(first, all_boxes)
        box_bytes = QuantizeLinear(raw_boxes, coarse, zero)
        boxes = DequantizeLinear(box_bytes, coarse, zero)
    """
    constants = {"fine": 1 / 250, "coarse": 1.0, "zero": np.int8(-128), "thrice": [0, 0, 0, 0]}
    constants |= {"all_scores": rows.scores, "all_boxes": rows.xyxy, "shape": [1, 1, 3]}
    shape = [1, 3, heads.HEIGHT, heads.WIDTH]
    networks.save(tmp_path / "x.onnx", shape, body, ("boxes", "scores"), opset, **constants)

    plan = plan_of(tmp_path, f'[detector]\nmodel = "x.onnx"\nlabels = {heads.LABELS}').detector
    white = np.full((*shape[2:], 3), 255, np.uint8)
    for found in (served_objects(plan, white, white), PlainDetector(plan).detect(white, shape[2:])):
        np.testing.assert_allclose([each.box for each in found], heads.BOXES, atol=0.06)
        np.testing.assert_allclose([each.score for each in found], heads.SCORES, atol=1e-3)


def test_a_classifier_that_ends_in_a_zip_map_is_served_from_its_scores(tmp_path):
    model = onnx.load(networks.colour_classifier(tmp_path / "x.onnx", "Softmax"))
    names, ml = ["red", "grün", "blue"], {"domain": "ai.onnx.ml"}
    model.opset_import.add(**ml, version=1)
    model.graph.node.extend(
        [
            helper.make_node("ArgMax", ["output"], ["best"], axis=1),
            helper.make_node(
                "CategoryMapper",
                ["best"],
                ["classLabel"],
                **ml,
                cats_strings=names,
                cats_int64s=[0, 1, 2],
                default_string="",
            ),
            helper.make_node("ZipMap", ["output"], ["loss"], **ml, classlabels_strings=names),
        ]
    )
    pairs = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(1, []))
    del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info("classLabel", TensorProto.STRING, None))
    model.graph.output.add(name="loss", type=helper.make_sequence_type_proto(pairs))
    onnx.save(model, tmp_path / "x.onnx")

    text = '[detector]\nmodel = "none"\n[classifiers.x]\nmodel = "x.onnx"\nmean = 0\nstd = 1'
    plan = plan_of(tmp_path, text).classifiers["x"]
    assert (plan.labels, plan.activation) == (names, None)
    crop = np.full((24, 16, 3), (255, 102, 0), np.uint8)
    served = classifier_graph.served(plan, plan.source.load(), True).model.SerializeToString()
    ((scores,),) = OnnxRuntimeSession(served, 1).run(["OUTPUT"], {"TENSOR": crop[None]})
    odds = np.exp([1, 0.4, 0])
    for each in (scores, PlainClassifier(plan).values(crop)):
        assert each == pytest.approx(odds / odds.sum(), abs=1e-5)


def test_a_text_recogniser_that_gives_its_steps_before_the_batch(tmp_path):
    model = onnx.load(deeper.stripe_reader(tmp_path / "x.onnx"))
    model.graph.node[-1].attribute[0].ints[:] = [2, 0, 1]
    onnx.save(model, tmp_path / "x.onnx")
    text = '[detector]\nmodel = "none"\n[classifiers.x]\nmodel = "x.onnx"\nmean = 0\nstd = 1\n'
    plan = plan_of(tmp_path, f"{text}output = 'text'\nlabels = {list('RGB')}").classifiers["x"]

    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)
    ids = np.array([[1, 1, 0, 1, 2, 0, 3, 3], [3, 0, 0, 2, 2, 0, 0, 1]])
    lines = colours[ids][:, None].repeat(8, axis=1).repeat(8, axis=2)
    served = classifier_graph.served(plan, plan.source.load(), True).model.SerializeToString()
    (values,) = OnnxRuntimeSession(served, 1).run(["OUTPUT"], {"TENSOR": lines})
    assert text_rows.split(values, (8, 64))[0][..., 0].tolist() == ids.tolist()
    plain = PlainClassifier(plan)
    assert [plain.values(each).argmax(axis=1).tolist() for each in lines] == ids.tolist()


def test_a_text_recogniser_with_its_blank_last(tmp_path):
    """The stripe reader sees white in noise, so that is its blank here, and black a letter."""
    deeper.stripe_reader(tmp_path / "x.onnx")
    keys = '[detector]\nmodel = "none"\n[classifiers.x]\nmodel = "x.onnx"\nmean = 0\nstd = 1\n'
    plan = plan_of(tmp_path, f"{keys}output = 'text'\nlabels = {list('KRGB')}").classifiers["x"]
    colours = np.array([(0, 0, 0), (255, 0, 0), (255, 255, 255)], np.uint8)
    line = colours[[0, 0, 2, 0, 1, 2, 2, 1]][None].repeat(8, axis=0).repeat(8, axis=1)
    served = classifier_graph.served(plan, plan.source.load(), True).model.SerializeToString()
    (values,) = OnnxRuntimeSession(served, 1).run(["OUTPUT"], {"TENSOR": line[None]})
    (steps,), _ = text_rows.split(values, (8, 64))
    assert text_head.line_of(steps, plan.labels).text == "KKRR"
    plain = plain_text.line_of(PlainClassifier(plan).values(line), plan.labels)
    assert [character for character, _ in plain] == list("KKRR")


def test_the_classes_behind_an_argmax_are_counted(tmp_path):
    rows = heads.Rows()
    body = """
        mean = ReduceMean <axes = [1, 2, 3]> (images)
        flat = Reshape(mean, shape)
        nothing = Sub(flat, flat)
        boxes = Add(nothing, all_boxes)
        scores = Add(nothing, all_scores)
        best = ReduceMax <axes = [2]> (scores)
        places = ArgMax <axis = 2> (scores)
        ids = Cast <to = 1> (places)
        output = Concat <axis = 2> (boxes, best, ids)
    """
    constants = {"all_boxes": rows.xyxy, "all_scores": rows.scores, "shape": [1, 1, 1]}
    networks.save(tmp_path / "x.onnx", [1, 3, heads.HEIGHT, heads.WIDTH], body, **constants)
    text = '[detector]\nmodel = "x.onnx"\nlabels = '
    assert plan_of(tmp_path, f"{text}{heads.LABELS}").detector.source.family.name == "deepstream"
    with pytest.raises(CloseupError, match=r"has 3 classes, but detector\.labels gives 4"):
        plan_of(tmp_path, f"{text}{['name', *heads.LABELS]}")
