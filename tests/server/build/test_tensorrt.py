"""Which networks of a GPU repository take TensorRT by default."""

import numpy as np
import pytest

from closeup_cli.main import run
from closeup_server import local
from support import cascades, native_rules, networks, stages


def on_tensorrt(out, *flags):
    assert run(["build", "--device=gpu", f"--out={out}", *flags]) == 0
    native_rules.check(out)
    return {
        name
        for name, each in native_rules.configs_in(out).items()
        if each.optimization.execution_accelerators.gpu_execution_accelerator
    }


@pytest.mark.usefixtures("yolox_file")
def test_the_default_cascade_does_and_keeps_its_digest(tmp_path):
    assert on_tensorrt(tmp_path) == {"closeup_detector_network", "closeup_network_imagenet"}
    assert stages.settings_of(tmp_path).build in local.local_plan(None).builds()


@pytest.mark.usefixtures("yolox_file")
def test_a_detector_with_trimmed_padding_does_not(tmp_path, caplog):
    (tmp_path / "closeup.toml").write_text('[detector]\npadding = "least"')
    assert not on_tensorrt(tmp_path / "out", f"--config={tmp_path / 'closeup.toml'}")
    assert "detector stays on CUDA" in caplog.text


@pytest.mark.parametrize(
    ("layer", "keys", "takes_it", "warning"),
    [
        ("Conv(first, second)", "", True, None),
        ("Conv(first, second)", 'accelerator = "cuda"', False, None),
        ("Relu(first)", "", False, None),
        ("Conv(first, second) last = Shrink(layer)", "", False, "may not run its Shrink"),
    ],
    ids=["convolutions", "told otherwise", "one convolution", "an unusual operator"],
)
def test_a_classifier(tmp_path, caplog, layer, keys, takes_it, warning):
    config_file = cascades.write_config(tmp_path, classifier_keys=keys)
    body = f"""
        first = Conv(images, kernels)
        layer = {layer}
        pooled = GlobalAveragePool({"last" if warning else "layer"})
        output = Flatten(pooled)
    """
    weights = {"kernels": np.ones((256, 3, 1, 1)), "second": np.ones((256, 256, 1, 1))}
    networks.save(tmp_path / "red.onnx", [1, 3, 8, 8], body, **weights)

    found = on_tensorrt(tmp_path / "out", f"--config={config_file}")
    assert found == ({"closeup_network_red"} if takes_it else set())
    assert (warning in caplog.text) if warning else ("stays on CUDA" not in caplog.text)
