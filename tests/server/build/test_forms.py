"""The faster forms of a stage against its plain form, in the real DALI and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime.transformers import float16

from support import cascades, networks, photos, stages

PHOTO = photos.painted((700, 300), red=(100, 50, 400, 280), blue=(450, 20, 690, 120))


def build(config_file, first_line):
    config_file.write_text(f"{first_line}\n{config_file.read_text()}")
    return cascades.build(config_file)


def detect(repository):
    return stages.detect(repository, PHOTO)


@pytest.mark.parametrize(("family", "is_fp16"), [("yolox", False), ("yolov8", True)])
def test_normalising_in_the_network_equals_normalising_in_dali(tmp_path, family, is_fp16):
    crop = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
    forms = {}
    for form in ("dali", "network"):
        config_file = cascades.write_config(tmp_path, family)
        text = config_file.read_text().replace("[0.5, 0.5, 0.5]", "[0.3, 0.5, 0.6]")
        config_file.write_text(text.replace("[0.25, 0.25, 0.25]", "[0.2, 0.25, 0.4]"))
        model = onnx.load(networks.convolution_classifier(tmp_path / "red.onnx"))
        if is_fp16:
            onnx.save(float16.convert_float_to_float16(model), tmp_path / "red.onnx")
        repository = build(config_file, f'normalise_in = "{form}"')
        classified = stages.classify(repository, "red", crop)
        forms[form] = [detect(repository), classified]

    assert len(forms["dali"][0][1]) == 2
    for (floats, expected), (pixels, outputs) in zip(*forms.values(), strict=True):
        assert (floats.dtype, pixels.dtype) == (np.float32, np.uint8)
        np.testing.assert_allclose(outputs, expected, atol=2e-3 if is_fp16 else 1e-4)


def test_padding_is_trimmed_where_the_network_allows(tmp_path):
    results = {}
    for padding in ("full", "least"):
        config_file = cascades.write_config(tmp_path)
        networks.convolution_yolox(tmp_path / "detector.onnx")
        text = config_file.read_text().replace("family", f'padding = "{padding}"\nfamily')
        config_file.write_text(text)
        results[padding] = detect(cascades.build(config_file))

    (full, expected), (least, outputs) = results.values()
    assert (full.shape, least.shape) == ((128, 128, 3), (96, 128, 3))
    assert len(expected) > 10
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


def test_a_network_with_its_size_baked_in_keeps_its_padding(tmp_path):
    config_file = cascades.write_config(tmp_path)
    config_file.write_text(config_file.read_text().replace("family", 'padding = "least"\nfamily'))
    tensor, outputs = detect(cascades.build(config_file))
    assert (tensor.shape, len(outputs)) == ((640, 640, 3), 2)
