"""The truth that `closeup eval` reads: COCO's JSON, YOLO's text files and folders of crops."""

import json
import math
import unicodedata
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from closeup import CloseupError
from closeup.accuracy.truth import classes, coco, crop_folders, file_names, yolo
from closeup.accuracy.truth.boxes import Box, Truth
from closeup_server.files.label_folders import folder_name

LABELS = ["cat", "dog", "traffic light"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def plain(truth):
    return {
        photo.name: [(box.label, *(round(each, 4) for each in box.xywh)) for box in boxes]
        for photo, boxes in truth.boxes.items()
    }


def a_coco():
    return {
        "images": [
            {"id": 1, "file_name": "a.jpg", "width": 100, "height": 80},
            {"id": 2, "file_name": "b.jpg", "width": 100, "height": 80},
        ],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": [60, 40, 30, 20]},
            {"image_id": 2, "category_id": 2, "bbox": [5, 6, 7, 8]},
        ],
    }


COCO_BOXES = {"a.jpg": [("dog", 60, 40, 30, 20)], "b.jpg": [("cat", 5, 6, 7, 8)]}


def read_coco(document):
    text = document if isinstance(document, str) else json.dumps(document)
    write({"images/a.jpg": "", "images/b.jpg": "", "truth.json": text})
    return coco.read(Path("truth.json"), Path("images"))


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("images", {"id": "1"}),
        ("images", {"file_name": "/home/ann/upload/3/a.jpg"}),
        ("annotations", {"image_id": "001", "category_id": 1.0}),
        ("annotations", {"bbox": ["60", "40", "30.0", "20"], "iscrowd": None}),
        ("categories", {"id": "1"}),
    ],
)
def test_coco_rows_in_other_spellings(here, table, change):
    document = a_coco()
    document[table][0] |= change
    truth = read_coco(document)
    assert (plain(truth), truth.left_out.lines()) == (COCO_BOXES, [])


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("images", {"id": "1"}, r"images\[0\] and images\[1\] both have the id 1"),
        ("images", {"file_name": "./a.jpg"}, "listed twice with different boxes"),
        ("categories", {"id": 1}, r"categories\[0\] and categories\[1\] both have the id 1"),
        ("annotations", {"category_id": 0}, r"annotations\[1\] has the category_id 0"),
        ("annotations", {"bbox": [5, math.nan, 7, 8]}, r"annotations\[1\].bbox\[1\].* finite"),
        ("annotations", {"bbox": [5, 6, -7, 8]}, r"annotations\[1\].bbox\[2\]"),
        ("annotations", {"bbox": []}, r"annotations\[1\].bbox"),
        ("annotations", {"area": math.nan}, r"annotations\[1\].area"),
    ],
)
def test_a_coco_row_in_doubt_is_named(here, table, change, message):
    document = a_coco()
    document[table][1] |= change
    with pytest.raises(CloseupError, match=f"truth.json.*{message}"):
        read_coco(document)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[0.6, 0.5, 0.3, 0.25], [0, 0, 1, 1]], "fractions of 1"),
        ([[60, 40, 90, 60], [5, 6, 12, 14]], "only as x1, y1, x2, y2"),
    ],
)
def test_coco_boxes_in_another_layout_are_refused(here, boxes, message):
    document = a_coco()
    for annotation, box in zip(document["annotations"], boxes, strict=True):
        annotation["bbox"] = box
    with pytest.raises(CloseupError, match=message):
        read_coco(document)


def test_what_a_coco_file_and_its_folder_do_not_share_is_counted(here):
    document = a_coco()
    document["images"] += [{"id": 3, "file_name": "gone.jpg"}, {"id": 4, "file_name": "a.jpg"}]
    document["images"] += document["images"][:1]
    document["annotations"] += [{"image_id": 9, "category_id": 1, "bbox": [1, 2, 3, 4]}] * 2
    write({"images/unlisted.jpg": ""})
    truth = read_coco(document)
    assert plain(truth) == COCO_BOXES
    assert truth.left_out.lines() == [
        "Left out: 1 photo that the folder lacks",
        "Left out: 1 photo that the COCO file doesn't list",
        "Left out: 2 boxes with an image_id that the COCO file doesn't list",
    ]


def locate(names, photos):
    paths = [Path("val", each) for each in photos]
    write(dict.fromkeys(paths, ""))
    found = file_names.locate(names, Path("val"), paths)
    return [found[x].relative_to("val").as_posix() if x in found else None for x in names]


@pytest.mark.parametrize(
    "name",
    [
        "day\\é 1.jpg",
        "C:\\Users\\ann\\Day\\É 1.JPG",
        "../../media/upload/7/day/é 1.jpg",
        "/data/local-files/?d=day/%C3%A9%201.jpg",
        "https://bucket.example/day/%C3%A9%201.jpg?signature=a/b",
        unicodedata.normalize("NFD", "/Users/ann/day/é 1.jpg"),
    ],
)
def test_a_photo_is_found_by_its_longest_ending(here, name):
    assert locate([name], ["day/é 1.jpg", "night/é 1.jpg"]) == ["day/é 1.jpg"]


def test_a_missing_photo_does_not_take_its_namesake(here):
    assert locate(["/x/train/1.jpg", "/x/val/1.jpg"], ["1.jpg"]) == [None, "1.jpg"]
    assert locate(["train/1.jpg", "1.jpg"], ["1.jpg"]) == [None, "1.jpg"]
    assert locate(["day/2.jpg", "/x/3.jpg"], ["night/2.jpg", "day/3.jpg"]) == [None, "day/3.jpg"]


def test_an_ending_that_is_not_unique_is_refused(here):
    with pytest.raises(ValueError, match=r"'/x/1.jpg' could be val/a/1.jpg or val/b/1.jpg"):
        locate(["/x/1.jpg"], ["a/1.jpg", "b/1.jpg"])
    with pytest.raises(ValueError, match=r"both '/x/2.jpg' and '/y/2.jpg' could be val/2.jpg"):
        locate(["/x/2.jpg", "/y/2.jpg"], ["2.jpg"])


def test_labels_follow_a_resized_photo_but_not_a_turned_one():
    boxes = {"a": [Box("cat", (60, 40, 30, 20))]}
    assert Truth(boxes, {"a": (100, 80)}).in_pixels("a", 50, 40) == [Box("cat", (30, 20, 15, 10))]
    with pytest.raises(ValueError, match="80x100 upright, but was labelled as 100x80"):
        Truth(boxes, {"a": (100, 80)}).in_pixels("a", 80, 100)
    with pytest.raises(ValueError, match="lies outside its 50x40 pixels"):
        Truth(boxes, {}).in_pixels("a", 50, 40)


def test_classes_are_matched_by_name_and_the_rest_counted():
    names = ["Traffic_Light", "cat", "cat", "zebra"]
    truth = Truth({Path("a"): [Box(name, ()) for name in names]}, None)
    assert plain(classes.matched(truth, LABELS, LABELS[1:])) == {"a": [("traffic light",)]}
    assert truth.left_out.lines() == [
        "Left out: 2 boxes of a class that is not in detector.classes",
        "Left out: 1 box of a class that the detector lacks",
    ]
    with pytest.raises(CloseupError, match="for 'Traffic_Light', did you mean 'traffic lights'"):
        classes.matched(truth, ["traffic lights"], ["traffic lights"])


BOX = "0 0.5 0.6 0.2 0.4"
A_DOG = {"a.jpg": [("dog", 0.4, 0.4, 0.2, 0.4)]}


def read_yolo(given="set/labels/val", names=None, photos="set/images/val"):
    return yolo.read(Path(given), names and Path(names), Path(photos), LABELS)


def dataset(text=BOX, **files):
    write({"set/images/val/a.jpg": "", "set/labels/val/a.txt": text})
    write({f"set/{name}.yaml": content for name, content in files.items()})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "nc: 2\nnames: ['dog', 'cat']"),
        ("pets.yml", "path: /elsewhere\nnames:\n  1: cat\n  0: dog"),
        ("labels/val/classes.txt", "dog\ncat"),
        ("labels/obj.names", "dog\ncat"),
    ],
)
def test_yolo_ids_are_those_of_the_dataset_s_own_names(here, name, text):
    dataset(compose="services: [")
    write({f"set/{name}": text})
    assert (plain(read_yolo()), read_yolo().left_out.lines()) == (A_DOG, [])
    with chdir("set/labels/val"):
        assert plain(read_yolo(".", photos="../../images/val")) == A_DOG


def test_a_data_yaml_may_stand_for_the_label_folder(here):
    dataset(data="names: [dog]")
    assert plain(read_yolo("set/data.yaml")) == A_DOG


def test_files_that_name_different_classes_need_a_choice(here):
    dataset(data="names: [dog, cat]")
    write({"set/labels/val/classes.txt": "cat\ndog"})
    with pytest.raises(CloseupError, match=r"data.yaml and .*classes.txt name different classes"):
        read_yolo()
    assert plain(read_yolo(names="set/data.yaml")) == A_DOG


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nc: 3\nnames: [dog, cat]", "2 names, but its nc is '3'"),
        ("names: [dog, cat", "line 1"),
        ("kpt_shape: 17\nnames: [dog]", "kpt_shape must be like"),
        ("kpt_shape: [2, 3]\nnames: [dog]", "a.txt, line 1: .* and 6 numbers for keypoints"),
    ],
)
def test_a_data_yaml_that_does_not_fit_is_refused(here, text, message):
    dataset(f"{BOX} .4 .5 .6 .7", data=text)
    with pytest.raises(CloseupError, match=f"(?s){message}"):
        read_yolo()


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("0 0,5 0,6 0,2 0,4", ""),
        ("0 .4 .4 .6 .4 .6 .8 .4 .8", ""),
        ("0 .4 .4 .6 .45 .5 .8", ""),
        (f"{BOX} .45 .5 2 0 0 0 .55 .7 1", ""),
        (f"{BOX} .45 .5 1 .55 .7 1", ""),
        (f"{BOX} .45 .5 .55 .7", "kpt_shape: [2, 2]"),
        (f"{BOX} .45 .5 .93 .55 .7 .8", "kpt_shape: [2, 3]"),
    ],
)
def test_polygons_and_poses_give_their_boxes(here, line, shape):
    dataset(f"# Ours\n{line}", data=f"names: [dog]\n{shape}")
    assert plain(read_yolo()) == A_DOG


def test_poses_without_visibility_or_a_data_yaml(here):
    dataset("1 .8 .7 .1 .2 .77 .65 .83 .75 0 0")
    assert plain(read_yolo()) == {"a.jpg": [("dog", 0.75, 0.6, 0.1, 0.2)]}
    dataset("\n1 .5 .5 .5 .6 .4 .3 .6 .7")
    with pytest.raises(CloseupError, match=r"polygons or poses, as in .*a.txt, line 2"):
        read_yolo()


def test_photos_and_label_files_without_a_partner_are_counted(here):
    dataset()
    write({"set/images/val/b.jpg": "", "set/images/val/c.jpg": ""})
    write({"set/labels/val/b.jpg.txt": BOX, "set/labels/val/c.TXT": ""})
    assert read_yolo().unlabelled == {Path("set/images/val/b.jpg")}
    assert read_yolo().left_out.lines() == ["Left out: 1 label file without a photo"]


PIECES = st.sampled_from([*'\n ,.:-"[]{}/\\0129²', "NaN", "1e999", "null", "true", "9" * 300, ""])
CHANGES = st.lists(st.tuples(st.integers(0, 400), PIECES), max_size=3)


def damaged(text, changes):
    for place, piece in changes:
        text = text[: place % len(text)] + piece + text[place % len(text) + 1 :]
    return text


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@settings(max_examples=150)
@example([], [], "")
@given(CHANGES, CHANGES, st.sampled_from(["", " .45 .5 2 .55 .7 1", " .4 .5 .6 .7"]))
def test_any_damage_gives_real_boxes_or_a_refusal(scratch, changes, yaml_changes, rest):
    with chdir(scratch):
        dataset(damaged(f"{BOX}{rest}\n" * 2, changes), data=damaged("names: [a, b]", yaml_changes))
        for read in (read_yolo, lambda: read_coco(damaged(json.dumps(a_coco()), changes))):
            # Or a reader that refused everything would pass.
            with suppress(CloseupError) if changes or yaml_changes or rest else nullcontext():
                for box in (box for boxes in read().boxes.values() for box in boxes):
                    assert all(map(math.isfinite, box.xywh))
                    assert min(box.xywh[2:]) >= 0


def read_crops(root, folders, labels):
    write({root / name / "a.jpg": "" for name in folders})
    read = crop_folders.read(root, SimpleNamespace(labels=labels, min_score=0.5)).classes
    return [read[root / name / "a.jpg"] for name in folders]


@pytest.mark.parametrize("name", ["n01443537", "goldfish", "Carassius_auratus", "1"])
def test_a_folder_may_be_named_by_any_part_of_a_label(tmp_path, name):
    labels = ["n01440764 tench, Tinca tinca", "n01443537 goldfish, Carassius auratus"]
    assert read_crops(tmp_path, [name], labels) == [1]


def test_with_one_label_other_folders_must_get_no_answer(tmp_path):
    assert read_crops(tmp_path, ["0", "helmet"], ["Helmet"]) == [None, 0]


def test_numbers_are_labels_or_ids_but_not_both(tmp_path):
    with pytest.raises(CloseupError, match="0 is not named as a class"):
        read_crops(tmp_path, ["0", "1"], ["1", "2"])


ODD_LABELS = st.sampled_from(["on/off", "on off", "50%", "a%2Fb", "a/b", ".", "con", "猫" * 90])


@given(st.lists(ODD_LABELS | st.text(min_size=1), min_size=2, max_size=6, unique=True))
def test_any_folder_that_crops_writes_is_read(tmp_path_factory, labels):
    folders = [folder_name(label) for label in [*labels, ""]]
    assert read_crops(tmp_path_factory.mktemp("crops"), folders, labels) == [
        *range(len(labels)),
        None,
    ]
