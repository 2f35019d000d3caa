"""Holds the threshold of `examples` to crops of COCO's classes, for docs/own-classes.md.

python -m benchmarks.refusals COCO_FOLDER

Each draw takes some classes as known and a few crops of each as examples. The other crops, from
other photos, are the questions. The features and the thresholds are the build's own.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from tabulate import tabulate

from benchmarks import cascades
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.tensors import Array
from closeup_server.build import class_vectors, example_features
from closeup_server.graphs.class_layer import unit

_LEAST_SIDE = 48
_MOST_OF_A_CLASS = 16
_MOST_OF_A_PHOTO = 2
_CLASSES = 5
_DRAWS = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with images/ and instances.json")
    with tempfile.TemporaryDirectory() as scratch:
        _write_crops(parser.parse_args().coco, Path(scratch, "crops"))
        features, classes, photos = _features(Path(scratch))
    print(f"{len(features)} crops of {len(set(classes))} classes; the mean of {_DRAWS} draws")
    rng, rows = np.random.default_rng(0), []
    for counts in ((3, 0), (5, 0), (5, 25)):
        draws = [_draw(rng, features, classes, photos, *counts) for _ in range(_DRAWS)]
        rows.append([*counts, *(100 * np.mean(draws, axis=0))])
    headers = ["examples", "in (none)", "nearest", "right", "wrong", "refused", "others refused"]
    print(tabulate(rows, headers, "github", floatfmt=".0f"))


def _write_crops(coco: Path, out: Path) -> None:
    truth = json.loads((coco / "instances.json").read_bytes())
    files = {each["id"]: each["file_name"] for each in truth["images"]}
    boxes: dict[int, dict[int, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for each in truth["annotations"]:
        if not each["iscrowd"] and min(each["bbox"][2:]) >= _LEAST_SIDE:
            boxes[each["category_id"]][each["image_id"]].append(each["bbox"])
    for category, by_photo in boxes.items():
        (out / str(category)).mkdir(parents=True)
        some = [(photo, box) for photo, own in by_photo.items() for box in own[:_MOST_OF_A_PHOTO]]
        for number, (photo, (x, y, w, h)) in enumerate(some[:_MOST_OF_A_CLASS]):
            with Image.open(coco / "images" / files[photo]) as image:
                crop = image.crop((x, y, x + w, y + h))
            crop.save(out / f"{category}/{photo}_{number}.png", icc_profile=None)


def _features(folder: Path) -> tuple[Array, Array, Array]:
    plan = cascades.plan_of('detector.model = "none"\nclassifiers.own.examples = "crops"', folder)
    own = plan.classifiers["own"]
    assert own.examples
    seen = example_features.of(plan, "own", own.examples, own.source.load())
    rows = [(x.features, x.example.class_id, x.example.path.name.split("_")[0]) for x in seen]
    features, classes, photos = map(np.array, zip(*rows, strict=True))
    return features, classes, photos


def _draw(
    rng: np.random.Generator, features: Array, classes: Array, photos: Array, each: int, none: int
) -> list[float]:
    known = rng.choice(np.flatnonzero(np.bincount(classes) > each + 2), _CLASSES, replace=False)
    is_known = np.isin(classes, known)
    chosen = np.concatenate(
        [rng.choice(np.flatnonzero(classes == x), each, replace=False) for x in known]
        + [rng.choice(np.flatnonzero(~is_known), none, replace=False)]
    )
    class_ids = np.repeat([*range(_CLASSES), NO_CLASS], [each] * _CLASSES + [none])
    vectors, _ = class_vectors.fit(features[chosen], class_ids, refuses=True)

    asked = ~np.isin(photos, photos[chosen])
    questions, is_known = unit(features[asked]), is_known[asked]
    similarities = questions @ vectors.classes.T
    nearest, bar = similarities.argmax(axis=1), (questions @ vectors.others.T).max(1, initial=-1)
    bar = bar if vectors.thresholds is None else np.maximum(bar, vectors.thresholds[nearest])
    refused, right = similarities.max(axis=1) < bar, known[nearest] == classes[asked]
    shares = [right, right & ~refused, ~right & ~refused, refused]
    return [*(share[is_known].mean() for share in shares), refused[~is_known].mean()]


if __name__ == "__main__":
    main()
