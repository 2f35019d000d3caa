"""Our ResNet and DETR graphs against their authors' code. `make test-upstream` runs this."""

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers
from PIL import Image

from closeup_server.graphs import resnet
from closeup_server.networks import catalogue
from closeup_server.networks.downloads import fetch
from support import photos


def ours_and_input(network):
    names = ("coffee.png", "astronaut.png")
    images = [Image.open(photos.REAL / name).resize(network.size_hw[::-1]) for name in names]
    batch = (np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) - 115) / 58
    session = onnxruntime.InferenceSession(
        network.model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"TENSOR": batch})[0], torch.from_numpy(batch)


@pytest.mark.parametrize("name", catalogue.CLASSIFIERS)
def test_resnet(name):
    entry = catalogue.CLASSIFIERS[name]
    weights = fetch(entry.weights)
    ours, batch = ours_and_input(resnet.build(weights))
    model = timm.create_model(f"{name}.a1_in1k", checkpoint_path=weights).eval()
    with torch.no_grad():
        np.testing.assert_allclose(ours, model(batch), atol=1e-3)
    assert (entry.mean, entry.std) == (model.pretrained_cfg["mean"], model.pretrained_cfg["std"])


def test_detr():
    entry = catalogue.DETECTORS["detr-resnet50"]
    ours, batch = ours_and_input(entry.build(fetch(entry.weights), (640, 640)))
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    with torch.no_grad():
        theirs = model(pixel_values=batch)
    np.testing.assert_allclose(ours[..., :4], theirs.pred_boxes, atol=1e-3)
    np.testing.assert_allclose(ours[..., 4:], theirs.logits, atol=1e-2)
