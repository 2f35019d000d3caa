"""Classifiers as people export them, and each way to prepare a crop."""

import sys

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from closeup import CloseupError
from closeup.accuracy.check import plain_crops, plain_pixels
from closeup.accuracy.check.plain_classifier import PlainClassifier
from support import cascades, networks, photos, stages

STATED = 'labels = ["a", "b", "c"]\nmean = 0\nstd = 1\n'
ORANGE = np.full((30, 20, 3), (255, 102, 0), np.uint8)
LOGITS = np.array([1, 0.4, 0]) - 0.75
SOFTMAX, SIGMOID = np.exp(LOGITS) / np.exp(LOGITS).sum(), 1 / (1 + np.exp(-LOGITS))


@pytest.fixture
def path(tmp_path):
    networks.scripted_detector(tmp_path / "detector.onnx", [])
    return networks.colour_classifier(tmp_path / "x.onnx")


def configure(path, keys, model="x.onnx"):
    text = f'[detector]\nmodel = "detector.onnx"\nlabels = {networks.PAINT_LABELS}\n'
    path.with_name("closeup.toml").write_text(f'{text}[classifiers.x]\nmodel = "{model}"\n{keys}')
    return path.with_name("closeup.toml")


def classify(path, keys, crop=ORANGE):
    """The classifier's input and its values, which `closeup check`'s plain loop must give too."""
    config_file = configure(path, keys)
    tensor, outputs = stages.classify(cascades.build(config_file), "x", crop)
    plan = cascades.plan_of(config_file).classifiers["x"]
    np.testing.assert_allclose(PlainClassifier(plan).values(tensor), outputs, atol=1e-4)
    patch = plain_crops.patch_of(plan, (0, 0, *crop.shape[1::-1]), ())
    assert np.abs(plain_crops.picture(plan, crop, patch) - tensor.astype(float)).mean() < 1
    return tensor, outputs


@pytest.mark.parametrize(
    ("last", "output", "expected", "top_k", "min_score"),
    [
        ("Identity", None, SOFTMAX, 1, 0),
        ("LogSoftmax", None, SOFTMAX, 1, 0),
        ("Softmax", None, SOFTMAX, 1, 0),
        ("Softmax", "softmax", SOFTMAX, 1, 0),
        ("Softmax", "probabilities", SOFTMAX, 1, 0),
        ("Identity", "sigmoid", SIGMOID, 3, 0.5),
        ("Sigmoid", None, SIGMOID, 3, 0.5),
        ("Identity", "features", LOGITS, 1, 0),
    ],
)
def test_an_activation_is_applied_exactly_once(path, last, output, expected, top_k, min_score):
    networks.colour_classifier(path, last)
    keys = STATED + (f'output = "{output}"' if output else "")
    assert classify(path, keys)[1] == pytest.approx(expected, abs=1e-5)
    plan = cascades.plan_of(configure(path, keys)).classifiers["x"]
    assert (plan.top_k, plan.min_score) == (top_k, min_score)


@pytest.mark.parametrize(
    ("last", "output", "message"),
    [
        ("Identity", 'output = "probabilities"', "values outside 0-1"),
        ("Softmax", 'output = "sigmoid"', "already ends in another activation"),
        ("Sigmoid", 'output = "softmax"', "already ends in another activation"),
        (None, "", "may be logits or probabilities"),
    ],
)
def test_an_output_that_contradicts_the_network_or_is_unclear(path, last, output, message):
    if last is None:
        body = "m = ReduceMean <axes = [2, 3], keepdims = 0> (images)  output = Tanh(m)"
        networks.save(path, [1, 3, 8, 8], body)
    else:
        networks.colour_classifier(path, last)
    with pytest.raises(CloseupError, match=f"{message}.*Set classifiers.x.output"):
        cascades.plan_of(configure(path, STATED + output))


def test_scores_as_integers_are_refused(path):
    body = "m = GlobalAveragePool(images)  output = Cast <to = 2> (m)"
    networks.save(path, [1, 3, 8, 8], body, ["uint8[] output"])
    with pytest.raises(CloseupError, match="holds integers"):
        cascades.plan_of(configure(path, STATED))


# The second mixes a batch's images, so it is served unbatched.
@pytest.mark.parametrize("axes", [[1, 2, 3], [0, 1, 2, 3]])
def test_one_logit_needs_a_sigmoid(path, axes):
    body = f"mean = ReduceMean <axes = {axes}> (images)  output = Squeeze <axes = [1, 2, 3]> (mean)"
    networks.save(path, [1, 3, 8, 8], body)
    keys = 'labels = ["helmet"]\nmean = 0\nstd = 1\n'
    with pytest.raises(CloseupError, match="a softmax would always make 1"):
        cascades.plan_of(configure(path, keys))
    expected = [1 / (1 + np.exp(-1.4 / 3))]
    assert classify(path, keys + 'output = "sigmoid"')[1] == pytest.approx(expected)


@pytest.mark.parametrize("channels_last", [False, True])
def test_bgr_with_a_mean_in_that_order(path, channels_last):
    networks.colour_classifier(path, channels_last=channels_last)
    keys = 'color_order = "BGR"\nmean = [0, 0.1, 0.5]\nstd = 0.5\noutput = "features"'
    tensor, values = classify(path, keys)
    assert tensor.shape == (24, 16, 3)
    assert values + 0.75 == pytest.approx([0, 0.6, 1], abs=1e-5)


def test_a_grey_network_that_takes_bytes(path):
    body = "x = Cast <to = 1> (images)  output = ReduceMean <axes = [1, 2]> (x)"
    model = onnx.load(networks.save(path, ["n", 8, 8, 1], body))
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, path)
    _, values = classify(path, 'color_order = "bgr"\noutput = "features"')
    assert values == [cv2.cvtColor(ORANGE, cv2.COLOR_RGB2GRAY)[0, 0]]


def test_one_output_of_several_is_chosen(path):
    body = "colour = GlobalAveragePool(images)  edges = Abs(images)"
    networks.save(path, [1, 3, 8, 8], body, ["float[1, 3, 8, 8] edges", "float[1, 3, 1, 1] colour"])
    for keys, message in [
        ("", r"'edges' \[1, 3, 8, 8\], 'colour' \[1, 3, 1, 1\]\. Choose one with .*output_name"),
        ('output_name = "color"', "did you mean 'colour'"),
        ('output_name = "edges"', r"a classifier gives \[classes\]"),
    ]:
        with pytest.raises(CloseupError, match=message):
            cascades.plan_of(configure(path, STATED + keys))
    assert classify(path, STATED + 'output_name = "colour"')[1] == pytest.approx(SOFTMAX, abs=1e-5)


def test_an_ultralytics_classifier_needs_only_its_path(path, caplog):
    networks.colour_classifier(path, "Softmax")
    networks.with_metadata(path, task="classify", names={0: "r", 1: "g", 2: "b"})
    assert classify(path, "")[1] == pytest.approx(SOFTMAX, abs=1e-5)
    plan = cascades.plan_of(configure(path, "")).classifiers["x"]
    assert (plan.labels, plan.resize.interpolation) == (["r", "g", "b"], "bilinear")
    assert not caplog.text

    networks.with_metadata(path, task="detect")
    with pytest.raises(CloseupError, match="for the task 'detect', not as a classifier"):
        cascades.plan_of(configure(path, ""))


def test_what_a_file_leaves_unsaid_is_pointed_out(path, caplog):
    cascades.plan_of(configure(path, STATED + 'color_order = "rgb"\ninterpolation = "linear"'))
    assert not caplog.text
    cascades.plan_of(configure(path, STATED))
    assert 'taking color_order = "rgb" and interpolation = "linear"' in caplog.text


def test_the_catalogue_s_resnet_gives_features(path):
    config_file = configure(path, 'output = "features"\nsize = 64', "resnet18")
    _, outputs = stages.classify(cascades.build(config_file), "x", ORANGE)
    assert outputs.shape == (512,)
    assert outputs.min() >= 0 < outputs.max()


def test_without_the_timm_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(CloseupError, match=r"needs the \[timm\] extra"):
        cascades.plan_of(configure(path, "", "timm:resnet10t"))


@pytest.mark.parametrize("name", ["linear", "nearest", "bilinear", "bicubic", "lanczos"])
def test_a_checkerboard_shrinks_as_in_the_library_that_names_the_resize(path, name):
    board = (np.indices((72, 48)).sum(axis=0) % 2 * 255).astype(np.uint8)[..., None].repeat(3, 2)
    tensor, _ = classify(path, STATED + f'interpolation = "{name}"', board)
    if name == "linear":
        expected = cv2.resize(board, (16, 24))
    else:
        expected = np.asarray(
            Image.fromarray(board).resize((16, 24), Image.Resampling[name.upper()])
        )
    np.testing.assert_allclose(tensor[1:-1, 1:-1], expected[1:-1, 1:-1].astype(float), atol=1)
    assert (tensor.std() > 100) == (name in ("linear", "nearest"))


@pytest.mark.parametrize("size_hw", [(7, 5), (300, 451), (1, 400)])
def test_the_plain_linear_resize_is_opencv_s(size_hw):
    crop = np.random.default_rng(0).integers(0, 256, (*size_hw, 3), np.uint8)
    expected = cv2.resize(crop, (32, 48)).astype(float)
    np.testing.assert_allclose(plain_pixels.resize(crop, (48, 32), "linear"), expected, atol=1)


@pytest.mark.parametrize(
    ("resize", "keeps_it"), [("", True), ("pad", True), ("center_crop", False)]
)
def test_only_a_centre_crop_cuts_the_head_off_and_it_says_so(path, caplog, resize, keeps_it):
    person = np.array(photos.canvas((120, 640), red=(0, 0, 120, 64)))
    tensor, _ = classify(path, STATED + (resize and f'resize = "{resize}"'), person)
    assert (tensor == (255, 0, 0)).all(axis=2).any() == keeps_it
    assert ("person's head" in caplog.text) != keeps_it


def test_padding_keeps_the_proportions(path):
    tensor, _ = classify(path, STATED + 'resize = "pad"\nfill = 9', ORANGE[:10])
    expected = np.full((24, 16, 3), 9)
    expected[8:16] = ORANGE[0, 0]
    np.testing.assert_array_equal(tensor, expected)


@pytest.mark.parametrize("interpolation", ["linear", "bicubic"])
@pytest.mark.parametrize(("size_hw", "width"), [((48, 13), 7), ((5, 100), 16)])
def test_pad_right_fills_the_height_and_squeezes_only_what_is_too_long(
    path, interpolation, size_hw, width
):
    keys = f'resize = "pad_right"\ninterpolation = "{interpolation}"'
    tensor, _ = classify(path, STATED + keys, np.full((*size_hw, 3), 200, np.uint8))
    assert (tensor == np.where(np.arange(16) < width, 200, 128)[:, None]).all()


def test_a_centre_crop_takes_the_middle(path):
    crop = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
    tensor, _ = classify(path, STATED + 'resize = "center_crop"', crop)
    np.testing.assert_array_equal(tensor, crop[:, 12:28])


@pytest.mark.parametrize("resize", ["pad", "center_crop"])
def test_thin_crops(path, resize):
    repository = cascades.build(configure(path, STATED + f'resize = "{resize}"'))
    for size_hw in [(1, 1), (1, 10_000), (10_000, 1)]:
        tensor, _ = stages.classify(repository, "x", np.full((*size_hw, 3), 200, np.uint8))
        assert (tensor.shape, tensor.max()) == ((24, 16, 3), 200)
