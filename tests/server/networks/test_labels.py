"""Label files as tools write them and people type them."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from closeup_server.errors import ConfigError
from closeup_server.networks import labels

NAMES = ["person", "7 Up", "café, au lait"]
LABEL_MAP = """# Made by hand.
item { id: 2 name: '7 Up' keypoints { id: 0 label: "nose" } }
item {
  name: "/m/01g317"
  id: 1
  display_name: "person"
}
item: { id: 3, name: "caf\\303\\251, au lait" }
"""
SAME = [
    ("txt", "0  person\n1  7 Up\n2  café, au lait\n"),
    ("txt", "2 café, au lait\n0 person\n\n1 7 Up"),
    ("txt", "1 person\n2 7 Up\n3 café, au lait"),
    ("txt", "# Ours\n000: person\n001: '7 Up'\n002: café, au lait"),
    ("txt", "1. person\n2. 7 Up\n3. café, au lait"),
    ("txt", "id name\n0 person\n1 7 Up\n2 café, au lait"),
    ("txt", "0\tperson\n1\t7 Up\n2\tcafé, au lait"),
    ("txt", "{0: 'person',\n 1: '7 Up',\n 2: 'café, au lait'}\n"),
    ("names", "person\n7 Up\ncafé, au lait"),
    ("csv", 'person\n7 Up\n"café, au lait"'),
    ("csv", '0,person\n1,7 Up\n2,"café, au lait"'),
    ("csv", "sep=;\nNummer;Klasse;\n0;person;\n;;\n1;7 Up;\n2;café, au lait;"),
    ("csv", 'Our classes,\n\nname, class_id\nperson, 1\n7 Up, 2\n"café, au lait", 3'),
    ("csv", ',label\n0.0,person\n1.0,7 Up\n2.0,"café, au lait"'),
    ("csv", "index|mid|display_name\n0|/m/1|person\n1|/m/2|7 Up\n2|/m/3|café, au lait"),
    ("csv", "name;r;g;b\nperson;0;0;9\n7 Up;0;9;0\ncafé, au lait;9;0;0"),
    ("pbtxt", LABEL_MAP),
    ("txt", LABEL_MAP),
    ("json", json.dumps({str(n): [f"n0144076{n}", name] for n, name in enumerate(NAMES)})),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")

    def read(text, suffix="txt", encoding="utf-8", newline="\n"):
        (folder / f"a.{suffix}").write_text(text, encoding, newline=newline)
        return labels.resolve(f"a.{suffix}", folder)

    return read


@pytest.mark.parametrize(("suffix", "text"), SAME)
def test_every_form_gives_the_same_names(read, suffix, text):
    assert read(text, suffix) == read(text, suffix, "utf-16", "\r\n") == NAMES


@pytest.mark.parametrize("suffix", ["txt", "csv"])
@pytest.mark.parametrize(
    "names",
    [
        ["7 Up", "5 Alive"],
        ["1 euro"],
        ["1 star", "2 stars", "3 stars"],
        ["0 fingers", "1 finger", "2 fingers", "fist"],
        ["1 cent", "2 cent", "5 cent", "1 euro", "2 euro"],
        [f"{n} of {suit}" for suit in ("clubs", "hearts", "spades") for n in range(1, 11)],
        ["20 km/h", "30 km/h", "stop"],
        ["0,5 l", "1,5 l"],
        ["0,5", "1,5", "2,5"],
        ["0-9", "10-19"],
        ["1:1", "4:3"],
        ["0", "1", "2"],
        ["2", "0", "1"],
        ["level 0", "level 1"],
        ["label", "bottle"],
        ["n01440764 tench, Tinca tinca", "n01443537 goldfish"],
        ["[blank]", "#", ",", '"', ";", "0", "1", "a", "[unk]"],
        ["Ford, 2012", "Fiat, 2015"],
    ],
    ids=lambda names: names[0],
)
def test_numbers_and_separators_that_belong_to_the_names_stay(read, names, suffix):
    assert read("\n".join(names), suffix) == names


def test_quotes_keep_a_number_in_its_name(read):
    assert read('"0 none"\n"1 mild"') == ["0 none", "1 mild"]


def test_names_that_are_numbers_or_come_twice(read):
    assert read("0 5\n1 10") == read("name,id\n10,1\n5,0", "csv") == ["5", "10"]
    assert read("0 car\n1 bus\n2 car") == ["car", "bus", "car"]


def test_skipped_ids_keep_their_places_and_are_reported(read, caplog):
    assert read("0 a\n1 b\n2 c\n4 d") == ["a", "b", "c", "3", "d"]
    assert read("1,a\n2,b\n3,c\n5,d", "csv") == ["a", "b", "c", "4", "d"]
    assert "skips 1 ids, such as 3" in caplog.text
    assert "counts from 1, so 'a' is taken as the network's class 0" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("txt", "0 a\n1 b\n\nc\n3 d\n4 e", "line 4 doesn't: 'c'"),
        ("txt", "0 a\n1 b\n1 c\n2 d", "line 2 and line 3 both have the id 1"),
        ("txt", "0 a\n1 b\n2 c\n900 d", "line 4 has the id 900"),
        ("txt", "\n \n", "holds no names"),
        ("txt", "a\0\n\0b\0", "not UTF-8"),
        ("csv", "0,tench\n1,goldfish, Carassius", "line 2 has more than an id and a name"),
        ("csv", "id,name\n0,tench\n1,goldfish, Carassius", "line 3 has more cells"),
        ("csv", "id,name\n0,a\nl,b\n2,c", "line 3 has no whole number"),
        ("csv", "id,name\n0,a\n1,\n2,c", "line 3 has no name"),
        ("csv", "id,name\n7,a\n8,b", "line 2 starts at 7"),
        ("csv", "id,name\n0,\n1,", "line 1 is a heading, but no line has an id and a name"),
        ("csv", "O,a\n1,b\n2,c", "line 1 has no id"),
        ("pbtxt", "item { id: 1 name: 'a' }\nitem { id: 2 name: b }", "at line 2"),
        ("pbtxt", "item { name: 'a' }", "item 1 has no id"),
        ("json", '{"0": "a", "1": "b", "1": "c"}', "the id 1 more than once"),
        ("json", '["a", "b\\ud83d"]', "half a character"),
        ("json", '{"a": 0, "b": 0}', "the id 0 more than once"),
        ("json", '{"0": "a", "2": "b"}', "no name for the id 1"),
        ("yaml", "names:\n  0: a\n  1: b\n  1: c", "the id 1 more than once"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_place(read, suffix, text, message):
    with pytest.raises(ConfigError, match=rf"a\.{suffix}.*{message}"):
        read(text, suffix)


def test_a_wrong_count_shows_both_ends():
    with pytest.raises(ConfigError, match=r"3 labels. The first is 'name', and the last 'dog'"):
        labels.check_count(["name", "cat", "dog"], 2, Path("a.onnx"), "labels")


WORDS = st.from_regex(r"[A-Zé猫][a-z0-9 ,;|\"'#:/-]{0,8}[a-r]", fullmatch=True)
SOME_NAMES = st.lists(WORDS, min_size=2, max_size=12, unique_by=str.casefold)


@given(SOME_NAMES, st.sampled_from(",;\t|"), st.integers(0, 1), st.data())
def test_any_table_gives_its_names_by_id(read, names, separator, first, data):
    rows = data.draw(st.permutations(list(enumerate(names, first))))
    heading = data.draw(st.sampled_from([[], [("id", "name")], [("Class ID", "Label")]]))
    step, quoting = data.draw(st.sampled_from([1, -1])), data.draw(st.integers(0, 2))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows(row[::step] for row in [*heading, *rows])
    assert read(text.getvalue(), "csv") == names


@given(SOME_NAMES, st.sampled_from([" ", "  ", "\t", ": "]), st.data())
def test_any_names_come_back_plain_numbered_or_as_a_document(read, names, separator, data):
    by_id = dict(data.draw(st.permutations(list(enumerate(names)))))
    assert read("\n".join(f"{n}{separator}{name}" for n, name in by_id.items())) == names
    assert read(json.dumps(by_id), "json") == read(yaml.dump({"names": by_id}), "yaml") == names
    items = (
        f"item {{ id: {n + 1} name: {json.dumps(x, ensure_ascii=False)} }}"
        for n, x in by_id.items()
    )
    assert read("\n".join(items), "pbtxt") == read("\n".join(names)) == names


PIECES = st.sampled_from([*"\n\t ,;|:#\"'{}[]\\-019²", "id", "name", "item {", "9" * 12, ""])


@settings(max_examples=300)
@given(
    st.sampled_from(SAME),
    st.lists(st.tuples(st.integers(0, 200), PIECES), max_size=6),
    st.booleans(),
)
def test_any_damage_gives_names_or_a_refusal(read, sample, changes, as_yaml):
    suffix, text = sample
    for place, piece in changes:
        text = text[: place % len(text)] + piece + text[place % len(text) + 1 :]
    with suppress(ConfigError):
        names = read(text, "yaml" if as_yaml else suffix)
        assert {type(each) for each in names} == {str}
        assert len(names) <= len(text)
