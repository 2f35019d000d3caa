"""The networks that Closeup knows by name. All are under the Apache-2.0 licence."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from closeup_server.graphs import detr as detr_graph
from closeup_server.graphs.graph import Network, Size
from closeup_server.graphs.transformers import Architecture
from closeup_server.networks import coco
from closeup_server.networks.classifiers.checkpoint import Checkpoint
from closeup_server.networks.detectors import detr, yolox, yunet
from closeup_server.networks.detectors.family import Family
from closeup_server.networks.downloads import Download, fetch
from closeup_server.networks.hugging_face import HubFile
from closeup_server.networks.vocabulary import Vocabulary

DEFAULT_DETECTOR = "yolox-nano"
# Many company networks reach a mirror of Hugging Face, but not GitHub.
FALLBACK_DETECTOR = "detr-resnet50"
DEFAULT_MIN_SCORE = 0.3


@dataclass(frozen=True)
class Detector:
    """A detector that was trained on a fixed set of classes."""

    weights: Download
    family: Family
    # For weights that come without a graph.
    build: Callable[[Path, Size], Network] | None = None
    min_score: float = DEFAULT_MIN_SCORE
    labels: tuple[str, ...] = coco.LABELS


@dataclass(frozen=True)
class Classifier:
    """A ResNet trained on ImageNet, with the normalisation of its config.json."""

    weights: Download
    features: int
    classes: int = 1000
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def _yolox(size: str, sha256: str) -> Detector:
    release = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
    name = f"yolox_{size}.onnx"
    return Detector(Download(name, f"{release}/{name}", sha256), yolox.FAMILY)


def _safetensors(name: str, repository: str, revision: str, sha256: str) -> Download:
    file = HubFile(repository, revision, "model.safetensors")
    return Download(f"{name}.safetensors", file, sha256)


DETECTORS = {
    "yolox-nano": _yolox(
        "nano", "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d"
    ),
    "yolox-tiny": _yolox(
        "tiny", "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7"
    ),
    "yolox-s": _yolox("s", "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063"),
    "detr-resnet50": Detector(
        _safetensors(
            "detr_resnet50",
            "facebook/detr-resnet-50",
            revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
            sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        ),
        detr.FAMILY,
        build=detr_graph.build,
        # Its scores run high: at 0.3, two of three boxes on COCO photos are wrong.
        min_score=0.9,
    ),
    "yunet": Detector(
        Download(
            "yunet_640.onnx",
            "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/"
            "0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx/yunet_n_640_640.onnx",
            "25a606a145a5b6d7271ae138fbd00eba91dad8b83222ae3f2c7ecd0f4a7b0e31",
        ),
        yunet.FAMILY,
        # Its score is the square root of two others' product, and so runs high.
        min_score=0.6,
        labels=("face",),
    ),
}

CLASSIFIERS = {
    "resnet18": Classifier(
        _safetensors(
            "resnet18",
            "timm/resnet18.a1_in1k",
            revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
            sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        ),
        features=512,
    ),
    "resnet50": Classifier(
        _safetensors(
            "resnet50",
            "timm/resnet50.a1_in1k",
            revision="767268603ca0cb0bfe326fa87277f19c419566ef",
            sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        ),
        features=2048,
    ),
}


def _dinov2_small() -> Checkpoint:
    weights = _safetensors(
        "dinov2_small",
        "facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    )
    architecture = Architecture("dinov2", heads=6, epsilon=1e-6, activation="gelu")
    mean, std = Classifier.mean, Classifier.std
    return Checkpoint(
        "dinov2-small", fetch(weights), architecture, (224, 224), mean, std, "bicubic"
    )


SIGLIP_SHA256 = "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"


def _siglip_base() -> Checkpoint:
    source = ("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed")
    weights = _safetensors("siglip_base", *source, sha256=SIGLIP_SHA256)
    tokenizer = Download(
        "siglip_base_tokenizer.json",
        HubFile(*source, "tokenizer.json"),
        "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920",
    )
    both_sides = Architecture("siglip", heads=12, epsilon=1e-6, activation="gelu_pytorch_tanh")
    return Checkpoint(
        "siglip-base",
        fetch(weights),
        both_sides,
        size_hw=(224, 224),
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
        interpolation="bicubic",
        text=both_sides,
        vocabulary=lambda: Vocabulary(fetch(tokenizer), padding="</s>"),
    )


def _owlvit_base() -> Checkpoint:
    source = ("google/owlvit-base-patch32", "cbc355fb364588351c5d51c7f74465e8e7ec6f72")
    weights = _safetensors(
        "owlvit_base",
        *source,
        sha256="4dbe0399f0b7d7c8dddf1535a98769cc30743bebc877aea681998c8d984ce52b",
    )
    vocabulary, merges = (
        Download(f"owlvit_base_{name}", HubFile(*source, name), sha256)
        for name, sha256 in (
            ("vocab.json", "e089ad92ba36837a0d31433e555c8f45fe601ab5c221d4f607ded32d9f7a4349"),
            ("merges.txt", "9fd691f7c8039210e0fced15865466c65820d09b63988b0174bfe25de299051a"),
        )
    )
    return Checkpoint(
        "owlvit-base",
        fetch(weights),
        Architecture("owlvit", heads=12, epsilon=1e-5, activation="quick_gelu"),
        size_hw=(768, 768),
        mean=(0.48145466, 0.4578275, 0.40821073),
        std=(0.26862954, 0.26130258, 0.27577711),
        interpolation="bicubic",
        text=Architecture("owlvit", heads=8, epsilon=1e-5, activation="quick_gelu"),
        vocabulary=lambda: Vocabulary(fetch(vocabulary), "!", fetch(merges)),
    )


# These give features, for `examples` and `names`. Each function downloads its weights.
TRANSFORMERS = {"dinov2-small": _dinov2_small, "siglip-base": _siglip_base}
# Detectors for `names`, likewise.
OPEN_VOCABULARY = {"owlvit-base": _owlvit_base}
