"""DINOv2 and SigLIP on Oxford's flowers, as a user runs them."""

import numpy as np
import pytest

from closeup import LocalServer
from support import photos

pytestmark = pytest.mark.usefixtures("_one_core")


def share_right(results, name, group):
    """For a flower of `others`, no answer is right."""
    right = []
    for path, result in results.items():
        if path.parents[1].name == group:
            labels = [each.label for each in result.objects[0].classifications[name]]
            right.append(labels == ([path.parent.name] if group == "known" else []))
    assert len(right) >= 24
    return np.mean(right)


def predict(server, paths):
    with server.connect() as client:
        return dict(zip(paths, client.predict_many(paths), strict=True))


def flowers(data, group):
    return sorted(data.glob(f"flowers/{group}/*/*.jpg"))


def test_five_examples_of_each_flower(data, tmp_path):
    examples, config = data / "flowers/examples", tmp_path / "closeup.toml"
    config.write_text(
        f"detector.model = 'none'\n[classifiers.nearest]\nexamples = '{examples}'\nunknown = false"
    )
    with LocalServer(config, examples=examples).connect() as client:
        results = {x: client.predict(x) for x in flowers(data, "known")}
        results |= {x: client.predict(x, classifiers=["examples"]) for x in flowers(data, "others")}
    assert share_right(results, "nearest", "known") >= 0.95
    assert share_right(results, "examples", "known") >= 0.85
    assert share_right(results, "examples", "others") >= 0.9


@pytest.mark.slow
def test_their_names_alone(data):
    names = [each.name for each in (data / "flowers/known").iterdir()]
    results = predict(LocalServer(names=names, detector="none"), flowers(data, "known"))
    assert share_right(results, "names", "known") >= 0.85


@pytest.mark.slow
def test_a_bear_neither_wears_a_helmet_nor_lacks_one(data):
    files = data / "coco/images/000000000285.jpg", photos.REAL / "astronaut.png"
    results = predict(LocalServer(names=["helmet", "no helmet"]), files).values()
    answers = {x.label: len(x.classifications["names"]) for each in results for x in each.objects}
    assert (answers["bear"], answers["person"]) == (0, 1)
