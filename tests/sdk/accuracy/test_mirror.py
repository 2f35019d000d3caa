"""A wrongly fed detector fails the check, and `write_config` finds the right way from photos."""

import re
import tomllib

import numpy as np
import pytest
from PIL import Image

from closeup import Result
from closeup._images import rgb_pixels
from closeup.accuracy import check_cascade
from closeup.accuracy.check.mirror_test import MOST_PHOTOS, MirrorTest
from closeup.configuration import write_config
from support import cascades, networks, photos

IMAGENET = {"color_order": "rgb", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
NOTHING = Result.from_dict(
    {"format": 1, "build": "", "width": 1, "height": 1, "objects": [], "truncated": False}
)


def plan_of(folder, text):
    (folder / "closeup.toml").write_text(text)
    return cascades.plan_of(folder / "closeup.toml")


def mirror_test(plan, pictures, result=NOTHING):
    check = MirrorTest(plan)
    for each in pictures:
        check.add(each, result)
    return check.rows(), "\n".join(check.advice())


def keys_in(advice):
    return tomllib.loads("\n".join(re.findall(r"(?m)^  (\w+ = .*)", advice)))


def brightness_detector(path, side=64, cell=8, saturates=False):
    """Finds each cell whose brightness is 0.5, so it needs mid-grey to come as 0.5."""
    body = f"""
        cells = AveragePool <kernel_shape = [{cell}, {cell}], strides = [{cell}, {cell}]> (images)
        grey = ReduceMean <axes = [1]> (cells)
        row = Reshape(grey, shape)
        miss = Sub(row, half)
        squared = Mul(miss, miss)
        exponent = Mul(squared, sharpness)
        near_grey = Exp(exponent)
        excess = Sub(row, ceiling)
        too_bright = Sigmoid(excess)
        scores = Max(near_grey, too_bright)
        spread = Mul(scores, last)
        output = Add(spread, boxes)
    """
    y, x = (np.indices((side // cell,) * 2).reshape(2, -1) + 0.5) * cell
    boxes = np.stack([x, y, 0 * x + cell, 0 * x + cell, 0 * x])
    constants = {"shape": [1, 1, -1], "half": 0.5, "sharpness": -200.0, "boxes": boxes}
    constants["ceiling"] = 10.0 if saturates else 1000.0
    return networks.save(path, [1, 3, side, side], body, last=np.eye(5)[:, 4:], **constants)


def grey_cells(count):
    """Black pictures, each with a few grey cells."""
    cells = np.random.default_rng(0).random((count, 8, 8, 1)) < 0.1
    return list(np.kron(cells * 128, np.ones((1, 8, 8, 3))).astype(np.uint8))


@pytest.mark.parametrize(
    ("keys", "count", "passes", "verdict"),
    [
        ("", 8, True, ""),
        ("mean = 0.5\nstd = 0.5", 8, False, "is fed wrongly"),
        ("mean = 0.5\nstd = 0.5", 2, True, "may be fed wrongly"),
    ],
)
def test_the_advice_gives_keys_that_pass(tmp_path, keys, count, passes, verdict):
    brightness_detector(tmp_path / "a.onnx")
    table = '[detector]\nmodel = "a.onnx"\nlabels = ["grey"]\n'
    rows, advice = mirror_test(plan_of(tmp_path, table + keys), grey_cells(count))
    assert rows["mirror test"].passes == passes
    assert advice.partition(".")[0] == (verdict and f"[detector] {verdict}")
    if verdict:
        advised = plan_of(tmp_path, table + advice.partition(":\n")[2])
        rows, advice = mirror_test(advised, grey_cells(count))
    assert (rows["mirror test"].difference, advice) == ("100% agree", "")


def test_a_part_is_tested_on_its_owner_s_pixels(tmp_path):
    brightness_detector(tmp_path / "a.onnx")
    part = '[parts.spot]\nmodel = "a.onnx"\nlabels = ["grey"]\nmean = 0.5\nstd = 0.5'
    plan = plan_of(tmp_path, f'[detector]\nmodel = "none"\n{part}')
    owner = {"box": [300, 0, 364, 64], "label": "", "class_id": -1, "score": 1}
    owner |= {"classifications": {}, "parts": {"spot": []}}
    result = Result.from_dict(NOTHING.to_dict() | {"objects": [owner]})
    wide = [np.pad(each, [(0, 500), (300, 500), (0, 0)]) for each in grey_cells(8)]
    rows, advice = mirror_test(plan, wide, result)
    assert {name: row.passes for name, row in rows.items()} == {"spot: mirror test": False}
    assert advice.startswith("[parts.spot] is fed wrongly")


@pytest.mark.parametrize(("is_seen_mirrored", "passes"), [(True, False), (False, True)])
def test_boxes_at_random_fail_and_objects_that_a_mirror_hides_do_not(
    tmp_path, is_seen_mirrored, passes
):
    brightness_detector(tmp_path / "a.onnx")
    (tmp_path / "decode.py").write_text(
        f"""
import numpy as np

def decode(outputs, height, width):
    scores = outputs["output"][4]
    random = np.random.default_rng(int(scores.argmax()))
    count = 20 if {is_seen_mirrored} or scores.argmax() == 1 else 0
    corners = random.uniform(0, 60, (count, 2))
    return np.c_[corners, corners + 4], np.full(count, 0.9), np.zeros(count)
"""
    )
    keys = 'model = "a.onnx"\ndecoder = "decode.py"\nlabels = ["x"]\nmean = 0\nstd = 1'
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[:8, 8:16] = 128
    rows, advice = mirror_test(plan_of(tmp_path, f"[detector]\n{keys}"), [picture])
    assert (rows["mirror test"].passes, "at random" not in advice) == (passes, passes)


def test_a_carpet_of_boxes_from_too_large_pixels_is_no_agreement(tmp_path):
    """A briefly trained network is sure of nearly every cell then, and so each box has a twin."""
    brightness_detector(tmp_path / "a.onnx", saturates=True)
    table = '[detector]\nmodel = "a.onnx"\nlabels = ["grey"]\n'
    # With a dark cell in a corner, so that no picture is its own mirror image.
    pictures = [np.maximum(each, 20) for each in grey_cells(8)]
    for each in pictures:
        each[:8, :8] = 0
    rows, advice = mirror_test(plan_of(tmp_path, table), pictures)
    assert (rows["mirror test"].difference, advice) == ("100% agree", "")
    rows, advice = mirror_test(plan_of(tmp_path, f"{table}std = {1 / 255}"), pictures)
    assert (rows["mirror test"].passes, keys_in(advice)["std"]) == (False, 1)


def test_an_ultralytics_export_is_fed_as_ultralytics_does_if_that_works(tmp_path):
    brightness_detector(path := tmp_path / "a.onnx")
    for number, each in enumerate(grey_cells(4)):
        # Three quarters of white come as 0.5 with a mean and a std of 0.5.
        picture = each // 128 * 191
        picture[:8, :8] = 128
        Image.fromarray(picture).save(tmp_path / f"{number}.png")

    def std(out):
        write_config(path, photos=tmp_path, out=tmp_path / out)
        return tomllib.loads((tmp_path / out).read_text())["detector"]["std"]

    assert std("unknown.toml") == 0.5
    networks.with_metadata(path, names={0: "grey"})
    assert std("known.toml") == 1
    pictures = map(rgb_pixels, tmp_path.glob("*.png"))
    rows, advice = mirror_test(cascades.plan_of(tmp_path / "known.toml"), pictures)
    assert (rows["mirror test"].difference, advice) == ("100% agree", "")


def test_init_finds_the_feeding_and_leaves_out_a_broken_photo(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    brightness_detector(tmp_path / "a.onnx")
    # It is wrong, and the photos overrule it.
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')
    for number, each in enumerate(grey_cells(4)):
        Image.fromarray(each).save(f"{number}.png")
    (tmp_path / "broken.jpg").write_bytes(photos.cut_short())
    progress = []
    write_config("a.onnx", photos=".", on_progress=progress.append)
    assert (progress[0].done, progress[0].total) == (1, 5)

    written = tomllib.loads((tmp_path / "closeup.toml").read_text())["detector"]
    assert (written["mean"], written["std"]) == (0, 1)
    assert caplog.text.count("broken.jpg") == 1


def test_init_finds_how_the_first_yolox_is_fed(data, models, tmp_path):
    model, out = models("yolox_nano_2021.onnx"), tmp_path / "closeup.toml"
    write_config(model, photos=data / "coco/images", out=out)
    written = tomllib.loads(out.read_text())["detector"]
    assert {key: written[key] for key in (*IMAGENET, "resize") if key in written} == IMAGENET


@pytest.mark.usefixtures("_one_core")
def test_check_fails_the_first_yolox_fed_as_the_later(data, models, tmp_path):
    (tmp_path / "a.onnx").symlink_to(models("yolox_nano_2021.onnx"))
    (config_file := tmp_path / "closeup.toml").write_text(
        '[detector]\nmodel = "a.onnx"\nlabels = "coco"'
    )
    report = check_cascade(data / "dog.jpg", config=config_file)
    assert (report.ok, report.mismatches) == (False, ["mirror test"])
    assert keys_in(str(report)) == IMAGENET


def test_photos_without_the_detector_s_classes_raise_no_alarm(data, models, tmp_path):
    """On these, wrongly fed, it finds twice as many objects."""
    (tmp_path / "a.onnx").symlink_to(models("deimv2_atto.onnx"))
    plan = plan_of(tmp_path, '[detector]\nmodel = "a.onnx"\nlabels = "coco"\nmean = 0\nstd = 1')
    flowers = sorted(data.glob("flowers/known/*/*.jpg"))[::4][:MOST_PHOTOS]
    rows, _ = mirror_test(plan, map(rgb_pixels, flowers))
    assert rows["mirror test"].compared > 50
    assert rows["mirror test"].passes
