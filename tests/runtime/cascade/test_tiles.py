"""Tiles and their merge, and the whole photo as an object."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closeup import InvalidRequestError
from closeup.accuracy.check import plain_merge
from closeup.accuracy.check.plain_detector import PlainObject
from closeup_cli.main import run
from closeup_runtime.cascade import merging, tiles
from closeup_runtime.cascade.merging import Sighting
from closeup_runtime.contract.document import Detection
from support import cascades, networks, photos
from support.checks import top_class, until

PHOTO = (0, 0, 1000, 700)
SQUARES = tiles.of((700, 1000), 300)


def clipped(box, view):
    x1, y1, x2, y2 = *map(max, box[:2], view[:2]), *map(min, box[2:], view[2:])
    return [x1, y1, x2, y2] if x1 < x2 and y1 < y2 else None


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(100, 700))
def test_tiles_cover_the_photo_and_overlap_by_a_fifth(height, width, side):
    squares = np.array(tiles.of((height, width), side) or [(0, 0, width, height)])
    for spans, length in ((squares[:, ::2], width), (squares[:, 1::2], height)):
        starts, stops = np.unique(spans, axis=0).T
        assert (starts[0], stops[-1], set(stops - starts)) == (0, length, {min(side, length)})
        assert (stops[:-1] - starts[1:] >= side / 5).all()


@given(st.integers(0, 10_000), st.sampled_from([30, 100, 330, 700]))
def test_an_object_on_a_seam_is_neither_doubled_nor_cut(seed, cell):
    """The detector is perfect in each tile, and the photo is too wide to show it anything."""
    random = np.random.default_rng(seed)
    cells = [(x, y) for x in range(0, 1001 - cell, cell) for y in range(0, 701 - cell, cell)]
    truth = []
    for x, y in random.permutation(cells)[:40].tolist():
        left, top, right, bottom = random.integers(1, cell // 3, 4).tolist()
        truth.append([x + left, y + top, x + cell - right, y + cell - bottom])
    sightings = [
        Sighting(view, [Detection(x, 0, random.random()) for b in truth if (x := clipped(b, view))])
        for view in SQUARES
    ]
    merged = merging.merge(sightings, (0, 0, 20_000, 700), across_classes=False)
    assert sorted(each.box_xyxy for each in merged) == sorted(truth)


@pytest.mark.parametrize(
    ("box", "is_kept"),
    [
        ([20, 20, 120, 120], True),
        ([20, 20, 200, 200], False),
        ([150, 150, 200, 200], True),
        ([150, 150, 250, 250], False),
        ([270, 20, 300, 60], True),
        ([220, 20, 300, 100], False),
    ],
    ids=["small", "large", "small on another", "piece of another", "small and cut", "cut"],
)
def test_tiles_add_only_what_the_whole_photo_could_miss(box, is_kept):
    whole, own = Detection([140, 140, 900, 600], 0, 0.9), Detection(box, 1, 0.5)
    merged = merging.merge([Sighting(PHOTO, [whole]), Sighting(SQUARES[0], [own])], PHOTO, False)
    assert merged == [whole, *[own] * is_kept]


@given(st.integers(0, 10_000), st.booleans())
def test_the_merge_equals_the_plain_one(seed, across_classes):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 700, (12, 2))
    truth = np.c_[corners, corners + random.uniform(20, 300, (12, 2))]
    views = {
        view: [
            (box, int(random.integers(2)), random.random())
            for each in truth
            if (box := clipped((each + random.normal(0, 8, 4)).tolist(), view))
        ]
        for view in (PHOTO, *SQUARES)
    }
    sightings = [Sighting(view, [Detection(*x) for x in own]) for view, own in views.items()]
    found = {view: [PlainObject(x, y, "", z, 0) for x, y, z in own] for view, own in views.items()}
    merged = merging.merge(sightings, PHOTO, across_classes)
    plain = plain_merge.merge(found, PHOTO, across_classes)
    assert [x.box_xyxy for x in merged] == [
        list(x.box) for x in sorted(plain, key=lambda x: -x.score)
    ]


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    path = cascades.write_config(tmp_path_factory.mktemp("tiles"), "yolov8")
    networks.paint_detector(path.with_name("detector.onnx"), "yolov8", (160, 160))
    text = path.read_text().partition("[classifiers.red]")[0] + "classes = 'red'\n"
    text = text.replace("family", 'tiles = 160\nif_empty = "photo"\nclasses = ["red"]\nfamily')
    path.write_text(f"limits.crops = 600\nlimits.stall_seconds = 600\n{text}")
    return path


@pytest.fixture(scope="module", params=cascades.LAYOUTS)
def served(request, config_file):
    with cascades.serve(cascades.build(config_file, layout=request.param)) as server:
        yield server


def test_a_tile_finds_what_the_whole_photo_loses(served):
    # Shrunk to a tenth, the photo is sampled on either side of this patch.
    speck = (257, 1007, 263, 1013)
    (found,) = served.predict(photos.painted((1600, 1600), red=speck)).objects
    assert (found.box, top_class(found, "green")) == (speck, pytest.approx(8, abs=8))
    assert served.client.describe().tiles == 160


def test_an_object_larger_than_a_tile_stays_one(served):
    (found,) = served.predict(photos.painted((640, 480), red=(100, 80, 500, 400))).objects
    assert found.box == (100, 80, 500, 400)


def test_tiles_count_against_the_limits(served):
    with pytest.raises(InvalidRequestError, match=r"too_many_crops.* 961 tiles of 160 pixels"):
        served.predict(photos.declaring(4000, 4000))


def test_a_photo_s_tiles_hold_up_no_other_photo(served):
    def tiles_cut():
        as_a_step = served.metric("closeup_step_inputs_total", step="closeup_tile_crop")
        return as_a_step + served.metric("nv_inference_count", model="closeup_tile_crop")

    small, before = photos.painted((300, 160), red=(9, 9, 50, 50)), tiles_cut()
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(served.predict, photos.painted((3000, 3000)))
        until(lambda: tiles_cut() > before)
        assert served.predict(small).objects[0].box == pytest.approx((9, 9, 50, 50), abs=1)
        assert not large.done()


def test_if_nothing_is_found_the_photo_is_the_object(served):
    (whole,) = served.predict(photos.painted((200, 100))).objects
    assert (whole.box, whole.label, whole.class_id, whole.score) == ((0, 0, 200, 100), "", -1, 1)
    assert top_class(whole, "green") == photos.GREY
    assert served.predict(photos.painted((200, 100)), boxes=[]).objects == []


def test_check_and_the_coco_format(served, config_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1.png").write_bytes(photos.painted((400, 300), red=(100, 80, 300, 200)))
    (tmp_path / "2.png").write_bytes(photos.painted((400, 300)))
    photos_and_url = ["1.png", "2.png", "--url", served.server.grpc_url]
    assert run(["predict", *photos_and_url, "--format=coco"]) == 0
    assert [each["category_id"] for each in json.loads(capsys.readouterr().out)] == [0, -1]
    assert run(["check", *photos_and_url, "--config", str(config_file)]) == 0
    passed = re.findall(r"(?m)^(.+?)  .* ok$", capsys.readouterr().out)
    assert {"whole photo", "tiles", "boxes", "green: scores"} <= set(passed)


@pytest.mark.parametrize("layout", cascades.LAYOUTS)
def test_a_cascade_without_a_detector(tmp_path, monkeypatch, capsys, layout):
    monkeypatch.chdir(tmp_path)
    path = cascades.write_config(tmp_path)
    path.write_text('detector.model = "none"\n[' + path.read_text().rpartition("    [")[2])
    (tmp_path / "a.png").write_bytes(photos.painted((90, 50), red=(0, 0, 90, 50)))
    with cascades.serve(cascades.build(path, layout=layout)) as served:
        (whole,) = served.predict("a.png").objects
        assert (whole.box, whole.class_id, top_class(whole, "red")) == ((0, 0, 90, 50), -1, 255)
        assert served.client.describe().labels == []
        with pytest.raises(InvalidRequestError, match="image_corrupt"):
            served.predict(photos.broken_huffman_table())
        url = ["--url", served.server.grpc_url]
        assert run(["check", "a.png", *url, "--config", str(path)]) == 0
        assert run(["bench", "a.png", *url, "--concurrency=1", "--requests=2"]) == 0
    assert "closeup_network_red" in capsys.readouterr().out
