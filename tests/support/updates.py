"""Two versions of a classifier, which differ in their weights, labels and preprocessing at once."""

import json

from closeup import Result
from support import networks

# What each says of a red patch, whose rim blends with grey.
# Any mixture of the two says something else.
_VERSIONS = {"old": (0, 0.5, "old 254"), "new": (1, 0.25, "new 64")}


def config(folder, version, name="closeup"):
    channel, mean, _ = _VERSIONS[version]
    folder.mkdir()
    networks.paint_detector(folder / "detector.onnx", "yolox", size_hw=(64, 64))
    networks.level_classifier(folder / "level.onnx", channel)
    (folder / "closeup.toml").write_text(f"""
        name = "{name}"
        [detector]
        model = "detector.onnx"
        labels = {json.dumps(networks.PAINT_LABELS)}
        [classifiers.level]
        model = "level.onnx"
        labels = {json.dumps([f"{version} {n}" for n in range(256)])}
        mean = {mean}
        std = 0.25
    """)
    return folder / "closeup.toml"


def version_of(outcome):
    """Or else what went wrong."""
    if not isinstance(outcome, Result):
        return repr(outcome)
    label = outcome.objects[0].classifications["level"][0].label
    return next((name for name, (*_, said) in _VERSIONS.items() if said == label), label)
