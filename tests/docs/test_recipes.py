"""The recipes in examples/, with trained networks."""

import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from closeup import Client
from closeup.photos import blur
from closeup_cli.main import run
from closeup_server import local
from closeup_server.config.changes import Changes
from support import cascades, mosaics, photos, plates

ROOT = Path(__file__).parents[2]


@pytest.fixture
def recipe(models, tmp_path):
    @contextmanager
    def serve(name, checked_on):
        """Afterwards, `closeup check` must pass on this photo."""
        path = Path(shutil.copy(ROOT / "examples" / name / "closeup.toml", tmp_path))
        for file in re.findall(r'model = "(.+\.onnx)"', path.read_text()):
            (tmp_path / file).symlink_to(models(file))
        with cascades.serve(cascades.build(path)) as served:
            yield served
            flags = ["--config", path, "--url", served.server.grpc_url, "--out", tmp_path]
            assert run(list(map(str, ["check", checked_on, *flags]))) == 0

    return serve


def test_faces_are_found_and_turned_upright(recipe):
    path = photos.REAL / "astronaut.png"
    with recipe("faces", path) as served, Image.open(path) as photo:
        (face,) = served.predict(path).objects
        (tilted,) = served.predict(photo.rotate(25, Image.BICUBIC)).objects
        (given,) = served.predict(path, boxes=[face.box]).objects
        upright, turned = photo.crop(face.box), photo.rotate(25).crop(tilted.box)
        unaligned = served.client.features([upright, turned])

    assert face.box == pytest.approx((181, 54, 274, 178), abs=2)
    landmarks = [(205, 97), (248, 103), (222, 127), (201, 141), (239, 146)]
    np.testing.assert_allclose(np.array(face.points)[:, :2], landmarks, atol=2)
    aligned = [each.features["identity"] for each in (face, tilted)]
    assert 1 - np.corrcoef(aligned)[0, 1] < (1 - np.corrcoef(unaligned)[0, 1]) / 2
    assert given.skipped == {"identity": "no_points"}


def test_plates_with_one_row_or_more_are_read(recipe, data, tmp_path):
    boxes = {"K73519": (78, 557, 234, 633), "T48206": (187, 703, 472, 843)}
    files = {number: next(data.glob(f"plates/{number}.*")) for number in boxes}
    # The detector finds the whole of the first, and only the lower row of the second.
    tilted = [(190, 660), (470, 715), (462, 880), (186, 825)]
    level = [(180, 680), (480, 680), (480, 860), (180, 860)]
    (folder := tmp_path / "two rows").mkdir()
    with Image.open(files["T48206"]) as bus:
        for number, corners in enumerate((tilted, level)):
            plates.pasted(bus, plates.drawn("K", "73519"), corners).save(folder / f"{number}.png")
    layouts = [("47",), ("318",), ("K", "73519"), ("AB12", "C"), ("HH", "AB", "482")]
    with recipe("plates", folder) as served:
        for file in folder.iterdir():
            (plate,) = served.predict(file).objects[0].parts["plate"]
            assert plate.classifications["number"][0].label == "K73519"
        crops = served.client.classify([plates.drawn(*each) for each in layouts])
        assert [each.label for (each,) in crops] == list(map("".join, layouts))
        for number, file in files.items():
            (plate,) = served.predict(file).objects[0].parts["plate"]
            (text,) = plate.classifications["number"]
            assert (text.label, text.score > 0.95, plate.score > 0.8) == (number, True, True)
            assert plate.box == pytest.approx(boxes[number], abs=4)
        for file in (*files.values(), *folder.iterdir()):
            assert_blurred_plate_is_unreadable(served, file)


def assert_blurred_plate_is_unreadable(served, file):
    """The recogniser is also shown the place where the plate was."""
    (plate,) = served.predict(file).objects[0].parts["plate"]
    hidden = blur(served.client, file)
    found = [x for each in served.predict(hidden).objects for x in each.parts.get("plate", ())]
    assert not any(each.classifications.get("number") for each in found)
    assert served.client.classify([hidden.crop(plate.box)], min_score=0.5) == [[]]


def test_tiles_find_small_people(recipe, data):
    large = list(mosaics.of_coco(data / "coco"))
    with recipe("small_objects", photos.REAL / "astronaut.png") as served:
        assert mosaics.f1([served.predict(file) for file, *_ in large], large) >= 0.68


def test_tiles_add_no_pieces_of_large_objects(yolox_file, data):
    with Image.open(data / "dog.jpg") as dog:
        enlarged = photos.encode(dog.resize((2304, 1728), Image.BILINEAR), "JPEG", quality=95)
    plan = replace(local.local_plan(None, Changes(tiles=416)), classifiers={}, layout="fused")
    with local.passing_server(plan) as server, Client(server.grpc_url) as client:
        objects = client.predict(enlarged).objects
    # The bin behind the bicycle is a small object of its own.
    large = [each.label for each in objects if each.box[2] - each.box[0] > 100]
    assert (large, len(objects) <= 4) == (["dog", "bicycle", "car"], True)


def test_the_demo_classifies_only_what_imagenet_knows(recipe):
    names = re.search(r"DEMO_PHOTOS := (.*)", (ROOT / "Makefile").read_text())[1].split()
    with recipe("demo", photos.REAL / "coffee.png") as served:
        objects = [x for name in names for x in served.predict(photos.REAL / name).objects]
    assert [(x.label, *(y[0].label for y in x.classifications.values())) for x in objects] == [
        ("cat", "Egyptian cat"),
        ("person",),
        ("cup", "espresso"),
        ("dining table",),
        ("motorcycle",),
    ]
