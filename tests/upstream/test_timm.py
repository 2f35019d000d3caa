"""`model = "timm:NAME"`, served, against timm itself. `make test-upstream` runs this."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from closeup import CloseupError
from closeup_cli.main import run
from support import cascades, networks, photos

RESNET = "resnet50.a1_in1k"
CAT = photos.REAL / "chelsea.png"


def configure(folder, classifiers):
    """Its detector takes the whole photo for an object."""
    networks.scripted_detector(folder / "detector.onnx", [(0, 0, 64, 64, 0.9, 0)])
    detector = f'[detector]\nmodel = "detector.onnx"\nlabels = {networks.PAINT_LABELS}\n'
    (folder / "closeup.toml").write_text(detector + classifiers)
    return folder / "closeup.toml"


def in_timm(name, **options):
    model = timm.create_model(name, pretrained=True, **options).eval()
    settings = timm.data.resolve_model_data_config(model) | {"crop_mode": "squash", "crop_pct": 1}
    if size := options.get("img_size"):
        settings["input_size"] = (3, *size)
    with Image.open(CAT) as cat, torch.no_grad():
        return model(timm.data.create_transform(**settings)(cat)[None])[0]


def untrained(architecture, folder):
    """Saved as timm saves a model that its user has trained."""
    torch.manual_seed(0)
    model = timm.create_model(architecture).train()
    # Gives the batch normalisations their statistics.
    for _ in range(30):
        model(torch.randn(2, 3, 224, 224))
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return f"local-dir:{folder}"


def test_classes_and_features_equal_timm_s(tmp_path):
    mobilenet = untrained("mobilenetv3_small_100", tmp_path / "mobilenet")
    vit = untrained("vit_tiny_patch16_224", tmp_path / "vit")
    config_file = configure(
        tmp_path,
        f"""[classifiers.resnet]
        model = "timm:{RESNET}"
        [classifiers.mobilenet]
        model = "timm:local-dir:mobilenet"
        output = "features"
        [classifiers.vit]
        model = "timm:{vit}"
        size = [256, 128]
        output = "features"
        """,
    )
    with cascades.serve(cascades.build(config_file)) as served:
        (found,) = served.predict(CAT).objects
        flags = ["--config", config_file, "--url", served.server.grpc_url, "--out", tmp_path]
        assert run(list(map(str, ["check", CAT, *flags]))) == 0
        for name in ("resnet", "mobilenet", "vit"):
            config = served.triton.get_model_config(f"closeup_network_{name}").config
            assert config.max_batch_size > 1

    (best,), scores = found.classifications["resnet"], in_timm(RESNET).softmax(0).numpy()
    assert (best.class_id, best.score) == (scores.argmax(), pytest.approx(scores.max(), abs=0.02))
    assert best.label in {"tabby", "tiger cat", "Egyptian cat"}
    for name, expected in {
        "mobilenet": in_timm(mobilenet, num_classes=0),
        "vit": in_timm(vit, num_classes=0, img_size=(256, 128)),
    }.items():
        np.testing.assert_allclose(
            found.features[name], expected, atol=0.02 * float(abs(expected).max())
        )


def test_a_transformers_repository_is_sent_to_hf(tmp_path):
    name = "google/vit-base-patch16-224"
    config_file = configure(tmp_path, f'[classifiers.x]\nmodel = "timm:hf-hub:{name}"')
    with pytest.raises(CloseupError, match=f'write "hf:{name}"'):
        cascades.plan_of(config_file)


def test_an_unknown_name_gets_the_nearest(tmp_path):
    config_file = configure(tmp_path, f'[classifiers.x]\nmodel = "timm:{RESNET[1:]}"')
    with pytest.raises(CloseupError, match=f"did you mean '{RESNET}'"):
        cascades.plan_of(config_file)
