"""`decoder`: a user's own function between the network and NMS."""

import numpy as np
import pytest

from closeup import CloseupError
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup_cli.main import run
from closeup_runtime.decoder import Decoder
from closeup_runtime.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server.build import served_graphs
from closeup_server.graphs.nms import MAX_CANDIDATES
from support import cascades, heads, native_rules

ROWS = heads.Rows()
# No family has this: boxes by column, as fractions with y first, and scores as percentages.
OUTPUTS = {
    "yxyx": (ROWS.xyxy / heads.SCALE)[:, [1, 0, 3, 2]].T,
    "percent": 100 * ROWS.best,
    "ids": ROWS.class_ids.reshape(2, 3, -1),
}
RIGHT = """
def decode(outputs, height, width):
    boxes = outputs["yxyx"].T[:, [1, 0, 3, 2]] * [width, height, width, height]
    return boxes, outputs["percent"] / 100, outputs["ids"].ravel()
"""


def configure(folder, source=RIGHT, keys=""):
    heads.write(folder / "x.onnx", OUTPUTS)
    (folder / "my decode.py").write_text(source)
    text = f'[detector]\nmodel = "x.onnx"\ndecoder = "my decode.py"\nlabels = {heads.LABELS}\n'
    (folder / "closeup.toml").write_text(text + keys)
    return folder / "closeup.toml"


def test_it_gets_every_output_by_name_and_nms_follows(tmp_path):
    plan = cascades.plan_of(configure(tmp_path)).detector
    network, nms = (
        OnnxRuntimeSession(each.model.SerializeToString(), 1)
        for each in served_graphs.detector(plan, True, 5)
    )
    batch = np.zeros((2, heads.HEIGHT, heads.WIDTH, 3), np.uint8)
    decoder = Decoder(plan.decoder, plan.raw_outputs, plan.source.size_hw, len(plan.labels))
    (packed,) = network.run(["OUTPUT"], {"TENSOR": batch})
    candidates = np.stack([decoder.rows(each, MAX_CANDIDATES) for each in packed])
    ((_, rows),) = nms.run(["OUTPUT"], {"TENSOR": candidates})

    expected = np.c_[heads.BOXES, heads.SCORES, heads.CLASS_IDS]
    np.testing.assert_allclose(rows[rows[:, 4] > 0.3], expected, atol=1e-3)
    plain = PlainDetector(plan).detect(batch[0], batch.shape[1:3])
    np.testing.assert_allclose([(*x.box, x.score, x.class_id) for x in plain], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def decode", "def other", r"must define decode\(outputs, height, width\)"),
        ("def decode", "import missing_package\ndef decode", "can't be run.*missing_package"),
        ('"percent"', '"score"', r"KeyError\('score'\) for the outputs \{'yxyx': \[4, 504\]"),
        (" / 100", "", "scores from 0 to 1"),
        (".ravel()", "", r"not \[\[504, 4\], \[504\], \[2, 3, 84\]\]"),
        (".ravel()", ".ravel() + 1", "class id 3, and there are 3 labels"),
        ("[1, 0, 3, 2]", "[3, 2, 1, 0]", "as x1, y1, x2, y2"),
    ],
)
def test_a_wrong_file_is_refused_before_any_server_starts(tmp_path, old, new, message):
    with pytest.raises(CloseupError, match=rf"detector\.decoder: in .*my decode\.py, .*{message}"):
        cascades.plan_of(configure(tmp_path, RIGHT.replace(old, new)))


def test_a_missing_file_and_keys_that_it_makes_needless(tmp_path):
    with pytest.raises(CloseupError, match=r"detector\.family can't go with a decoder"):
        cascades.plan_of(configure(tmp_path, keys='family = "yolox"'))
    config_file = configure(tmp_path)
    (tmp_path / "my decode.py").unlink()
    with pytest.raises(CloseupError, match=r"detector\.decoder: there is no file"):
        cascades.plan_of(config_file)


def test_an_edit_of_the_file_changes_the_digest(tmp_path):
    first = cascades.plan_of(configure(tmp_path)).digest()
    assert cascades.plan_of(configure(tmp_path, RIGHT.replace("100", "200"))).digest() != first


@pytest.mark.parametrize("keys", ["", 'precision = "fp16"\naccelerator = "tensorrt"'])
def test_a_gpu_repository_obeys_the_native_rules(tmp_path, keys):
    config_file, out = configure(tmp_path, keys=keys), tmp_path / "gpu"
    assert run(["build", "--config", str(config_file), "--device=gpu", f"--out={out}"]) == 0
    native_rules.check(out)
