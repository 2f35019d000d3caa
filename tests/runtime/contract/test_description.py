"""What a description says of the detector's input, as the SDK reads it."""

import json
from dataclasses import replace

import pytest

from closeup import Cascade
from closeup_runtime.contract import document
from closeup_runtime.settings import Fitting
from support.settings import SETTINGS


@pytest.mark.parametrize(
    ("fitting", "keys"),
    [
        (Fitting((320, 416), "centred"), {"size": [320, 416]}),
        (Fitting((320, 416), "top_left"), {"size": [320, 416]}),
        (Fitting((240, 320), "stretch"), {"size": [240, 320], "stretches": True}),
        (None, {}),
    ],
)
def test_the_size_and_whether_it_stretches(fitting, keys):
    settings = replace(SETTINGS, detector=replace(SETTINGS.detector, fitting=fitting))
    described = json.loads(document.describe(settings))
    assert {key: x for key, x in described.items() if key in ("size", "stretches")} == keys
    cascade = Cascade._from_dict(described)
    assert (cascade.size, cascade.stretches) == (keys.get("size"), "stretches" in keys)
