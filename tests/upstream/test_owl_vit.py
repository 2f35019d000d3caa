"""Our OWL-ViT against transformers. `make test-upstream` runs this."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from PIL import Image

from closeup_server.config import DetectorConfig
from closeup_server.graphs.weights import Weights
from closeup_server.networks import catalogue, coco, text_side
from closeup_server.networks.classifiers import checkpoint
from closeup_server.plan import detector_sources
from support import photos

NAME = "google/owlvit-base-patch32"
NAMES = ["cup of coffee", "Tabby Cat", "crème brûlée, burnt", "T-34  tank's gun", "猫"]
TINY = {"num_hidden_layers": 2, "intermediate_size": 48}


def compare(model, name, folder, size_hw=None):
    """Each side tokenises and normalises by its own reading of the model's files."""
    config = DetectorConfig(model=model, names=NAMES, size=size_hw and list(size_hw))
    source = detector_sources.find("test", config, folder, None, allow_fallback=False)
    paths = (photos.REAL / "coffee.png", photos.REAL / "chelsea.png")
    images = [Image.open(path).resize(source.size_hw[::-1]) for path in paths]
    usual = source.family.normalisation
    batch = ((np.stack(images) - usual.mean) / usual.std).transpose(0, 3, 1, 2).astype("f")
    session = onnxruntime.InferenceSession(
        source.load().model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    (ours,) = session.run(None, {"TENSOR": batch})

    processor = transformers.AutoProcessor.from_pretrained(name)
    sentences = [f"a photo of a {each}" for each in NAMES] * len(images)
    inputs = {
        **processor.tokenizer(sentences, padding="max_length", return_tensors="pt"),
        **processor.image_processor(images, do_resize=False, return_tensors="pt"),
    }
    with torch.no_grad():
        detector = transformers.OwlViTForObjectDetection.from_pretrained(name).eval()
        theirs = detector(**inputs, interpolate_pos_encoding=bool(size_hw))
    np.testing.assert_allclose(ours[..., :4], theirs.pred_boxes, atol=5e-4)
    np.testing.assert_allclose(ours[..., 4:], theirs.logits, atol=5e-3)


@pytest.mark.parametrize("size_hw", [None, (256, 384)])
def test_owlvit_base(tmp_path, size_hw):
    compare("owlvit-base", NAME, tmp_path, size_hw)


def test_the_catalogue_says_what_the_model_s_files_say(tmp_path):
    listed = catalogue.OPEN_VOCABULARY["owlvit-base"]()
    read = checkpoint.read("test", NAME, tmp_path, checkpoint.DETECTORS)
    apart = {key: getattr(listed, key) for key in ("name", "weights", "vocabulary", "labels")}
    assert replace(read, **apart) == listed


def test_names_get_the_tokens_of_clip_s_tokenizer():
    listed = catalogue.OPEN_VOCABULARY["owlvit-base"]()
    reader = text_side.Reader(
        listed.vocabulary(), Weights.read(listed.weights) / "owlvit.text_model"
    )
    theirs = transformers.AutoTokenizer.from_pretrained(NAME)
    odd = ['"stop" sign', "they'll\twe've", "no.42", "cre\u0300me", "#1 (a_b)", "🐕", "СОБАКА", "½"]
    for name in (*coco.LABELS, *NAMES, *odd):
        assert list(reader.tokens("{}", name)) == theirs(name, padding="max_length").input_ids


@pytest.mark.parametrize("size_hw", [None, (48, 24)])
def test_a_checkpoint_as_transformers_saves_it_today(tmp_path, size_hw):
    torch.manual_seed(0)
    vision = {"hidden_size": 24, "num_attention_heads": 3, "image_size": 32, "patch_size": 8}
    config = transformers.OwlViTConfig(
        vision_config=TINY | vision, text_config=TINY | {"hidden_size": 16}, projection_dim=16
    )
    model = transformers.OwlViTForObjectDetection(config)
    with torch.no_grad():
        for name, each in model.named_parameters():
            # Its own fresh weights saturate the heads, and fresh biases would hide a missing one.
            each.copy_(torch.randn_like(each) / 5 + ("norm" in name and "weight" in name))
    model.save_pretrained(tmp_path)
    processor = transformers.AutoProcessor.from_pretrained(NAME)
    processor.image_processor.size = {"height": 32, "width": 32}
    processor.save_pretrained(tmp_path)
    compare(f"hf:{tmp_path}", tmp_path, tmp_path, size_hw)
