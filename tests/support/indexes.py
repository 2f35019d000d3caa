"""A paint cascade that gives features, and the plain search that an index is held to."""

import json

import numpy as np

from support import networks, photos, transformers

SIZE = (640, 480)
RED, BLUE = (64, 64, 192, 160), (384, 256, 512, 352)


def write_config(folder, keys=""):
    """Its classifier `look` is a tiny SigLIP, with a text side."""
    networks.paint_detector(folder / "detector.onnx", "yolox")
    transformers.save(folder / "siglip", "siglip", has_classifier=False)
    (folder / "closeup.toml").write_text(f"""
        [detector]
        model = "detector.onnx"
        family = "yolox"
        labels = {json.dumps(networks.PAINT_LABELS)}
        [classifiers.look]
        model = "hf:siglip"
        output = "features"
        {keys}
    """)
    return folder / "closeup.toml"


def photo(shade=0, colours=("red",)):
    """Each shade from 0 to 60 gives its patches other features."""
    picture = photos.canvas(SIZE)
    for colour in colours:
        paint = (255, shade, 0) if colour == "red" else (0, shade, 255)
        picture.paste(paint, RED if colour == "red" else BLUE)
    return photos.encode(picture)


def put(path, *arguments):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(photo(*arguments))


def contents(index):
    """Each entry's file and label."""
    matches = index.like_features(np.ones(transformers.WIDTH), top=1000)
    assert len(matches) == len(index)
    return sorted((str(each.file), each.label) for each in matches)
