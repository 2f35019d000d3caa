"""Features in a document, held to Python's own formatting."""

import json
from dataclasses import replace

import numpy as np

from closeup_runtime.contract import document, numbers
from support.settings import SETTINGS


def test_every_kind_of_number_has_seven_right_digits():
    any_bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    powers = np.array([float(f"1e{each}") for each in range(-45, 39)], np.float32)
    edges = [powers, np.nextafter(powers, np.float32(0)), [0, -0.0, 0.5, 255, np.finfo("f").max]]
    values = np.concatenate([*edges, any_bits[np.isfinite(any_bits)]], dtype=np.float32)
    rows = values[:19_000].reshape(100, -1)
    written = [json.loads(each.text) for each in numbers.lists(rows)]
    assert written == [[float(f"{x:.7g}") for x in row] for row in rows.tolist()]


def test_no_label_is_taken_for_the_place_of_features():
    labels = ['{"":0}', "{", '\\{"":0}\\']
    settings = replace(SETTINGS, detector=replace(SETTINGS.detector, labels=labels))
    objects = [
        document.Detection([0, 0, 1, 1], n, 1, answers=document.Answers(features={"f": each}))
        for n, each in enumerate(numbers.lists(np.eye(3)))
    ]
    written = json.loads(document.write(settings, document.Findings((1, 1), objects, False)))
    assert [each["label"] for each in written["objects"]] == labels
    assert [each["features"]["f"] for each in written["objects"]] == np.eye(3).tolist()
