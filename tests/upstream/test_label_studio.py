"""Holds --dataset-format label-studio to Label Studio's own SDK: make test-label-studio"""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from closeup.photos import PhotoJob
from closeup.photos.dataset.label_studio import LabelStudioWriter
from closeup.photos.dataset.samples import Annotation, Sample, Schema
from support import datasets, shapes
from support.folders import contents, put, write

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with datasets.serve(datasets.write_config(tmp_path_factory.mktemp("shapes"))) as served:
        yield served


def accept_and_export(folder, export_format):
    reader = ROOT / "tests/support/label_studio_reader.py"
    command = [ROOT / ".venv-label-studio/bin/python", "-P", reader, folder, export_format]
    subprocess.run(command, check=True)


def rows(file):
    return [list(map(float, line.split())) for line in file.splitlines()]


@pytest.mark.parametrize(
    ("part", "masks", "export_format"),
    [
        (None, False, "YOLO"),
        (None, True, "YOLO"),
        ("ship", True, "YOLO_OBB"),
        ("pose", True, "YOLO"),
    ],
)
def test_its_export_is_our_yolo_data_set(served, tmp_path, monkeypatch, part, masks, export_format):
    monkeypatch.chdir(tmp_path)
    write("in/a b.png", datasets.PHOTO), put("in/empty.png", colour=None)
    for form in ("yolo", "label-studio"):
        job = PhotoJob("in", dataset=form, dataset_format=form, dataset_by=part)
        assert job.run(served.client, masks=masks).ok
    accept_and_export("label-studio", export_format)

    ours, theirs = contents("yolo"), contents("label-studio")
    assert len(rows(ours["labels/a_b.txt"])) > 1
    for name, file in ours.items():
        if name.startswith("labels/"):
            for expected, row in zip(rows(file), rows(theirs[name]), strict=True):
                assert row == pytest.approx(expected, abs=5e-4)
        elif not name.startswith("."):
            assert theirs[name] == file


def test_it_takes_a_rotated_box_that_leaves_the_picture(tmp_path):
    """Its first corner lies below the picture, and its long side is over 100% of the width."""
    corners = shapes.corners_of(50, 150, 140, 20, -60)
    corners = np.roll(corners, -corners[:, 1].argmax(), axis=0)
    ship = Annotation(label="ship", score=1, box=(0, 0, 1, 1), area=1, corners=corners.tolist())
    put(tmp_path / "images/a.png")
    writer = LabelStudioWriter(tmp_path, Schema(["ship"], "rotated boxes"))
    writer.create()
    writer.add([Sample(name="a.png", width=100, height=200, build="", annotations=[ship])])
    accept_and_export(tmp_path, "YOLO_OBB")
    exported = np.loadtxt(tmp_path / "labels/a.txt")[1:].reshape(4, 2) * (100, 200)
    assert shapes.overlap_of(exported, corners) > 0.999
