"""Searches, held to NumPy and to a SigLIP in plain NumPy."""

import io
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from closeup import CloseupError, InvalidRequestError, LocalServer
from closeup.photos.progress_file import Stamp
from closeup.search import Index, SearchJob, table
from closeup.search.records import Entry, FileRecord
from closeup_server.plan.features import network_digest
from support import cascades, indexes, photos, transformers
from support.indexes import put

# The detector's boxes lie well inside these patches, so a crop has one colour.
SHADES = (20, 30, 40, 60)


@pytest.fixture
def library(index, looking):
    for shade in SHADES:
        put(Path(f"in/{shade}.png"), shade, ("red", "blue"))
    index()
    with Index("library") as opened:
        yield opened


def plain_patches():
    for shade in SHADES:
        for label, colour in (("red", (255, shade, 0)), ("blue", (0, shade, 255))):
            yield (Path(f"in/{shade}.png"), label), np.full((16, 16, 3), colour)


def test_by_picture(library, looking_config):
    reference = transformers.Reference(looking_config.parent / "siglip", "siglip")
    plain = {key: reference.features(pixels) for key, pixels in plain_patches()}
    query = plain[Path("in/20.png"), "blue"]
    cosines = {x: y @ query / np.linalg.norm(y) / np.linalg.norm(query) for x, y in plain.items()}

    matches = library.like_picture("in/20.png", classes=["RED", "blue"], object_number=2)
    assert (matches.used.label, len(matches.objects)) == ("blue", 2)
    assert [(x.file, x.label) for x in matches] == sorted(cosines, key=cosines.get, reverse=True)
    assert {(x.file, x.label): x.similarity for x in matches} == pytest.approx(cosines, abs=2e-4)
    assert matches[0].to_dict() == {
        "file": "in/20.png",
        "label": "blue",
        "box": list(matches.used.box),
        "similarity": 1,
    }
    assert np.allclose(Image.open(io.BytesIO(matches[0].thumbnail)), (0, 20, 255), atol=4)
    assert library.like_match(matches[0], top=3).matches == matches[:3]


def test_which_object_of_a_picture_counts(library):
    assert library.like_picture("in/20.png").used.label == "red"
    among_blue = library.like_picture("in/20.png", classes="blue")
    assert {each.label for each in [among_blue.used, *among_blue]} == {"blue"}
    # The surest object is only a detail of this one.
    filled = photos.painted((640, 640), blue=(0, 0, 640, 640), red=(64, 64, 128, 128))
    assert library.like_picture(filled).used.label == "blue"
    assert library.like_picture(photos.painted((64, 64))).used is None
    assert library.like_picture("in/20.png", object_number=0).used is None
    Image.new("RGB", (40, 30), (255, 40, 0)).save("a.1.crop.png")
    matches = library.like_picture("a.1.crop.png")
    assert (matches.used, matches[0].file, matches[0].similarity) == (None, Path("in/40.png"), 1)


def test_by_words(library, looking_config):
    reference = transformers.Reference(looking_config.parent / "siglip", "siglip")
    scale, bias = np.exp(reference.weights["logit_scale"][0]), reference.weights["logit_bias"][0]
    cosines = {
        key: (reference.logit_of("a photo of a red car .", pixels) - bias) / scale
        for key, pixels in plain_patches()
    }
    # A server doesn't say where its weights are.
    assert not library.reads_text
    with pytest.raises(InvalidRequestError, match="no text side is known"):
        library.like_text("a red car")
    with Index("library", LocalServer(looking_config)) as opened:
        matches = opened.like_text(" A red\ncar. ")
        assert {(x.file, x.label): x.similarity for x in matches} == pytest.approx(
            cosines, abs=2e-4
        )
        for text, cause in ((" ", "empty"), ("red " * 9, "too long"), ("\udcff", "not UTF-8")):
            with pytest.raises(InvalidRequestError, match=cause):
                opened.like_text(text)

    transformers.save(Path("other"), "siglip", has_classifier=False, dtype=np.float16)
    with pytest.raises(CloseupError, match="other weights"):
        Index("library", LocalServer(features="hf:other")).like_text("a red car")


def test_what_is_refused(library):
    for keywords, cause in (
        ({"classes": ["red' OR '1'='1"]}, "has no class"),
        ({"classes": "bleu"}, "did you mean 'blue'"),
        ({"top": 0}, "top must be"),
        ({"object_number": 3}, "has no object 3"),
    ):
        with pytest.raises(InvalidRequestError, match=cause):
            library.like_picture("in/30.png", **keywords)
    with pytest.raises(InvalidRequestError, match="16 finite numbers"):
        library.like_features([1, 2])
    with pytest.raises(InvalidRequestError, match="no longer in the index"):
        library.like_match(2**70)
    with pytest.raises(CloseupError, match="There is no index in in"):
        Index("in")
    assert str(library.like_picture("in/30.png", classes="green")) == "Nothing was found."


def test_the_report_needs_no_photos_and_replaces_none(library, index):
    Path("in/20.png").rename("in/<script>.png")
    index()
    Path("in").rename("unplugged")
    matches = SearchJob("library", like="unplugged/<script>.png", top=3, report="r.html").run()
    page = Path("r.html").read_text()
    assert (page.count("data:image/jpeg"), "<script>" in page) == (3, False)
    assert page.index("in/&lt;script&gt;.png") < page.index(str(matches[1].file))
    assert "best first" in page

    Path("link.html").symlink_to("unplugged/30.png")
    with pytest.raises(CloseupError, match="would overwrite"):
        SearchJob("library", like="unplugged/40.png", report="link.html").run()


def files_of(vectors):
    """A file for each vector. An entry's time is its number."""
    record = FileRecord("a", 1, 0, Stamp(1, 1))
    return [
        (replace(record, file_id=n), [Entry("", n % 50, 1, (0, 0, 1, 1), n, "{}", None, each)])
        for n, each in enumerate(vectors)
    ]


@pytest.mark.parametrize("width", [64, 61])
def test_the_vector_index_finds_what_numpy_does_and_follows_changes(tmp_path, monkeypatch, width):
    monkeypatch.setattr(table, "EXACT_ROWS", 1000)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40, width))[random.integers(40, size=3000)]
    vectors += random.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    stored, files = table.Table.for_writing(tmp_path, width), files_of(vectors)
    stored.commit([*files[:2000], (replace(files[0][0], file_id=9999), [])])
    stored.optimise()
    assert stored.latest().table.list_indices()
    stored.commit(files[2000:], dropped=range(500))
    for _ in range(2):
        for query in vectors[::600]:
            plain = 500 + np.argsort(-vectors[500:] @ query)
            assert [x["time"] for x in stored.nearest(query, 10, None)] == list(plain[:10])
            assert [x["time"] for x in stored.nearest(query, 99, [7])] == list(
                plain[plain % 50 == 7]
            )
        stored.optimise()


def test_a_search_during_writing_sees_each_file_once(tmp_path):
    writing, files = table.Table.for_writing(tmp_path, 4), files_of(np.eye(4))
    writing.commit(files)

    def edit():
        for n in range(12):
            writing.commit([(replace(files[0][0], file_id=n + 4), files[n % 4][1])], [n])
            writing.optimise()

    reading, seen = table.Table(tmp_path, 4), set()
    (thread := threading.Thread(target=edit)).start()
    while thread.is_alive():
        seen.add(tuple(sorted(x["time"] for x in reading.nearest(np.ones(4), 10, None))))
    assert seen == {(0, 1, 2, 3)}
    assert sorted(each.file_id for each in reading.files()) == [12, 13, 14, 15]


def test_a_replacement_holds_even_if_the_old_rows_are_not_yet_deleted(tmp_path, monkeypatch):
    stored, files = table.Table.for_writing(tmp_path, 4), files_of(np.eye(4))
    stored.commit(files[:3])
    with monkeypatch.context() as patch:
        patch.setattr("lancedb.table.LanceTable.delete", lambda *_: None)
        stored.commit(files[3:], dropped=[0, 1])
    for opening, rows in ((table.Table, 6), (table.Table.for_writing, 2)):
        opened = opening(tmp_path, 4)
        assert (opened.latest().table.count_rows(), opened.count()) == (rows, 2)
        assert {each.file_id for each in opened.files()} == {2, 3}
        assert {each["time"] for each in opened.nearest(np.ones(4), 9, None)} == {2, 3}


def test_the_digest_changes_only_with_what_shapes_the_features(tmp_path):
    def digest(keys):
        plan = cascades.plan_of(indexes.write_config(tmp_path, keys))
        return network_digest(plan.classifiers["look"])

    assert digest("") == digest('classes = "red"\nmin_size = 9\nprecision = "fp16"')
    others = ["", "margin = 0.1", 'resize = "pad"', "size = 32", "mean = 0.1"]
    assert len(set(map(digest, others))) == len(others)
