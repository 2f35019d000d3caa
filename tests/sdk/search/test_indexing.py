"""What happens to an archive between two runs of `IndexJob`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lancedb
import pytest

from closeup import CloseupError, LocalServer
from closeup.search import Index, IndexJob, indexing, writer
from support import indexes, mounts, networks, photos, videos
from support.indexes import put


def counts(summary):
    names = ("indexed", "reused", "unchanged", "dropped")
    return {name: count for name in names if (count := getattr(summary, name))}


def best(looking, shade):
    with Index("library", looking.client) as opened:
        match = opened.like_picture(indexes.photo(shade))[0]
    return str(match.file) if match.similarity == 1 else None


def test_only_what_is_new_or_edited_runs_again(index, held, looking):
    put(Path("in/a.png"), 0, ("red", "blue"))
    put(Path("in/deep/b.png"), 20)
    put(Path("in/c.png"), 30)
    put(Path("in/nothing.png"), 0, ())
    assert str(index()) == "Files: 4 indexed (1 without objects). Objects in the index: 4."
    # No server is started when there is nothing to send.
    assert counts(index(server=None)) == {"unchanged": 4}

    put(Path("in/a.png"), 60)
    put(Path("in/new.png"), 40)
    Path("in/c.png").unlink()
    shutil.rmtree("in/deep")
    assert counts(index()) == {"indexed": 2, "unchanged": 1, "dropped": 2}
    assert held() == ["in/a.png", "in/new.png"]
    assert (best(looking, 60), best(looking, 0)) == ("in/a.png", None)


def test_moves_copies_and_swaps_need_no_server(index, held, looking, monkeypatch):
    for name, shade in (("a", 0), ("b", 20), ("c", 40), ("d", 60)):
        put(Path(f"in/{name}.png"), shade)
        os.utime(f"in/{name}.png", (shade, shade))
    index()
    for old, new in ("at", "ba", "tb", "ce"):
        Path(f"in/{old}.png").rename(f"in/{new}.png")
    shutil.copy("in/d.png", "in/copy.png")
    Path("in/d.png").touch()
    # A commit for each file, so that the swap spans two.
    monkeypatch.setattr(writer, "_SECONDS", 0)
    monkeypatch.setattr("closeup.search.index_job._COPIES_AT_ONCE", 1)
    monkeypatch.setattr("closeup.search.index_job.open_session", None)
    assert counts(index()) == {"reused": 5}
    assert held() == [f"in/{each}.png" for each in ("a", "b", "copy", "d", "e")]
    assert [best(looking, x) for x in (0, 20, 40)] == ["in/b.png", "in/a.png", "in/e.png"]

    Path("in").rename("renamed")
    assert counts(index("renamed")) == {"reused": 5}
    assert {Path(each).parent.name for each in held()} == {"renamed"}


def test_the_index_moves_with_its_folder_or_alone(index, held, tmp_path, monkeypatch):
    for shade in (0, 20, 40):
        put(Path(f"in/{shade}.png"), shade)
    index()
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir((tmp_path / "home").rename(tmp_path / "a/b/moved"))
    assert held() == ["in/0.png", "in/20.png", "in/40.png"]
    assert counts(index()) == {"unchanged": 3}

    alone = Path("library").rename(tmp_path / "alone")
    assert held(alone) == ["in/0.png", "in/20.png", "in/40.png"]
    Path("in/0.png").unlink()
    assert counts(index(out=alone)) == {"reused": 2, "dropped": 1}
    assert held(alone) == ["in/20.png", "in/40.png"]


def test_a_copy_of_both_stands_alone(index, held, tmp_path, monkeypatch):
    put(Path("in/a.png"))
    put(Path("in/b.png"), 20)
    index()
    monkeypatch.chdir(shutil.copytree(tmp_path / "home", tmp_path / "copy"))
    Path("in/a.png").unlink()
    assert counts(index()) == {"unchanged": 1, "dropped": 1}
    assert held() == ["in/b.png"]


@pytest.mark.parametrize("leaves_a_mount_point", [False, True])
def test_a_folder_that_is_away_empties_nothing(index, held, leaves_a_mount_point):
    put(Path("in/a.png"))
    put(Path("other/b.png"), 20)
    index()
    Path("in").rename("unplugged")
    if leaves_a_mount_point:
        Path("in").mkdir()
    assert counts(index("other")) == {"indexed": 1}
    summary = index("in", "other")
    assert (list(summary.failed), summary.out_of_reach) == ([Path("in")], {Path("in"): 1})
    assert held() == ["in/a.png", "other/b.png"]
    assert index("in", prune=True).ok
    assert held() == ["other/b.png"]


def test_nor_does_a_sub_folder_or_a_link(index, held, caplog):
    for shade, name in enumerate(["in/a", "in/disk/2020/b", "drive/c", "in/given/d"]):
        put(Path(f"{name}.png"), shade)
    Path("in/link").symlink_to("../drive")
    index("in/given", "in")
    before = held()
    for folder in ("in/disk/2020", "drive", "in/given"):
        shutil.rmtree(folder)
    assert index().out_of_reach == {Path("in/disk"): 1, Path("in/given"): 1}
    assert held() == before
    assert "in/disk lacks its 1 indexed files" in caplog.text


@pytest.mark.slow
def test_nor_does_a_real_disk_whose_mount_point_goes_or_holds_a_photo(index, held, looking):
    put(Path("in/a.png"))
    put(Path("b.png"), 20)
    (disk := Path("in/disk")).mkdir()
    command = f"cp b.png in/disk && {sys.executable} -m closeup index in --out library --url $0"
    on_a_disk = [*mounts.with_tmpfs(disk.absolute(), "1m"), "sh", "-c", command]
    subprocess.run([*on_a_disk, looking.server.grpc_url], check=True)
    disk.rmdir()
    assert index().out_of_reach == {disk: 1}
    put(disk / "stray.png", 40)
    for _ in range(2):
        assert index().out_of_reach == {disk: 1}
    assert "in/disk/b.png" in held()

    # The disk is retired, and its photo is copied to where it was.
    shutil.copy("b.png", disk)
    assert not index().out_of_reach
    assert held() == ["in/a.png", "in/disk/b.png", "in/disk/stray.png"]


def test_nor_does_another_disk_in_its_place_or_a_copy_of_its_photo(index, held):
    """/dev/shm is another file system than the index's."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        card, first = Path(name, "card"), Path(name, "first")
        for shade, file in enumerate(["1.png", "a.png", "b.png"]):
            put(card / file, shade)
        index(card)
        card.rename(first)
        put(card / "1.png", 30)
        put(Path("in/copy.png"), 1)
        for _ in range(2):
            assert sum(index(card, "in").out_of_reach.values()) == 3
        assert len(held()) == 5

        shutil.rmtree(card)
        first.rename(card)
        (card / "b.png").unlink()
        assert counts(index(card)) == {"unchanged": 2, "dropped": 1}
        card.rename(first)
        assert counts(index(first)) == {"reused": 2}
        assert len(held()) == 4


def test_a_part_of_the_archive_leaves_the_rest_alone(index, held):
    for shade, name in enumerate(["a", "b", "c", "deep/d", "deep/e"]):
        put(Path(f"in/{name}.png"), shade)
    index()
    Path("in/c.png").unlink()
    Path("in/deep/e.png").unlink()
    Path("spelling").symlink_to("in")
    assert counts(index("spelling/deep")) == {"unchanged": 1, "dropped": 1}
    # As the shell gives in/*.png.
    assert counts(index("in/a.png")) == {"unchanged": 1, "dropped": 1}
    assert held() == ["in/a.png", "in/b.png", "in/deep/d.png"]


def test_a_bad_photo_fails_alone_and_is_tried_again(index, held):
    put(Path("in/a.png"))
    put(Path("in/b.png"), 20)
    index()
    Path("in/b.png").write_bytes(photos.cut_short())
    put(Path("in/c.png"), 40)
    failures = []
    summary = index(on_failure=lambda *failure: failures.append(failure))
    assert failures == list(summary.failed.items())
    assert summary.failed[Path("in/b.png")].startswith("image_truncated")
    assert (summary.to_do, held()) == (0, ["in/a.png", "in/c.png"])
    put(Path("in/b.png"), 60)
    assert counts(index()) == {"indexed": 1, "unchanged": 2}


def test_a_photo_that_changes_during_the_run_is_left_for_the_next(index, looking, monkeypatch):
    put(Path("in/a.png"))
    read = indexing.Indexer._read_photo
    with monkeypatch.context() as patch:
        patch.setattr(
            indexing.Indexer, "_read_photo", lambda *x: put(Path("in/a.png"), 60) or read(*x)
        )
        assert index().failed == {Path("in/a.png"): "it changed while it was read"}
    index()
    assert best(looking, 60) == "in/a.png"


def test_odd_names_and_an_index_among_its_photos(index, held):
    names = ["' OR 1=1 --", 'a"b\\%_*', "line\nbreak", os.fsdecode(b"caf\xe9"), "照片", "0"]
    for shade, name in enumerate(names):
        put(Path(f"in/{name}.png"), shade)
    out = "in/db: a#b?c%20é"
    assert counts(index(out=out)) == {"indexed": 6}
    Path(f"in/{names.pop(0)}.png").unlink()
    assert counts(index(out=out)) == {"unchanged": 5, "dropped": 1}
    assert held(out) == sorted(f"in/{each}.png" for each in names)
    with pytest.raises(CloseupError, match="LanceDB can't use the path"):
        index(out="a\nb")


def test_a_video_has_an_entry_for_each_track(index, looking):
    Path("in").mkdir()
    clip = videos.write(Path("in/clip.mp4"), videos.passing(8)).rename(os.fsdecode(b"in/\xe9.mp4"))
    Path("in/broken.mp4").write_bytes(clip.read_bytes()[:200])
    summary = index()
    assert (summary.indexed, list(summary.failed)) == (1, [Path("in/broken.mp4")])
    tracks = [each for each in looking.client.track(clip) if hasattr(each, "best")]
    with Index("library") as opened:
        assert len(opened) == len(tracks) == 2
        for track in tracks:
            match = opened.like_features(track.features["look"])[0]
            assert (match.file, match.label, match.similarity) == (clip, track.label, 1)
            assert (match.time, match.box) == (track.best.time, track.best.box)


def test_a_damaged_video_keeps_what_can_be_read_and_is_not_run_again(index, held):
    Path("in").mkdir()
    clip = videos.write(Path("in/clip.mkv"), videos.passing(12))
    clip.write_bytes(clip.read_bytes()[:-150])
    summary = index()
    assert summary.failed[clip].startswith("video_damaged")
    assert (summary.to_do, held()) == (0, [str(clip)] * 2)
    assert counts(index()) == {"unchanged": 1}


def test_ctrl_c_keeps_what_is_done_and_a_second_writer_is_refused(index, held):
    for shade in range(6):
        put(Path(f"in/{shade}.png"), shade)

    def interrupt(progress):
        with pytest.raises(CloseupError, match="Another run is writing"):
            index()
        if progress.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index(on_progress=interrupt)
    assert held() == ["in/0.png", "in/1.png"]
    assert counts(index()) == {"indexed": 4, "unchanged": 2}


def test_the_parameters_are_remembered(index):
    put(Path("in/a.png"), 0, ("red", "blue"))
    index(classes="blue")
    put(Path("in/b.png"), 20, ("red", "blue"))
    with pytest.raises(CloseupError, match=r"made with --classes \['blue'\]"):
        index(classes=["red"])
    # So is the server's address.
    assert index(server=None).objects == 2


def test_what_is_refused_changes_nothing(index, held, paint):
    put(Path("in/a.png"))
    with pytest.raises(CloseupError, match="in is no index"):
        index(out="in")
    with pytest.raises(CloseupError, match="gives no features"):
        index(server=paint.client)
    with pytest.raises(CloseupError, match="must name one of these classifiers: look"):
        index(features="dinov2-small")
    assert sorted(map(str, Path().rglob("*"))) == ["in", "in/a.png"]

    index()
    manifest = json.loads(Path("library/index.json").read_text())
    put(Path("in/b.png"), 20)
    Path("in/a.png").unlink()
    for change, message in (
        ({"network": "another"}, "two networks can't be compared"),
        ({"labels": ["cat"]}, "other labels"),
        ({"format": 2}, "has the format 2"),
    ):
        Path("library/index.json").write_text(json.dumps(manifest | change))
        with pytest.raises(CloseupError, match=message):
            index()
    Path("library/index.json").write_text(json.dumps(manifest))
    assert held() == ["in/a.png"]


def test_the_stored_format(index, looking):
    """A change here needs a new format number, and code that still opens this one."""
    put(Path("in/a.png"))
    index()
    assert json.loads(Path("library/index.json").read_text()) == {
        "format": 1,
        "network": "468522aaf197b0f7-62a7593b",
        "features": 16,
        "labels": ["red", "green", "blue", "tile"],
        "build": looking.client.describe().build,
        "parameters": {},
        "cascade": {"url": looking.server.grpc_url, "model": "closeup"},
        "homes": [str(Path("library").resolve())],
    }
    table = lancedb.connect("library").open_table("objects")
    assert " ".join(f"{each.name}:{each.type}" for each in table.schema) == (
        "id:int64 number:int32 file_id:int64 path:binary root_depth:int32 "
        "disk_id:int64 size:int64 modified_ns:int64 sha256:binary label:string "
        "class_id:int32 score:double box:list<item: double> time:double classifications:string "
        "thumbnail:binary vector:fixed_size_list<item: float>[16]"
    )
    assert table.to_arrow()["path"].to_pylist() == [b"../in/a.png"]


@pytest.mark.slow
@pytest.mark.usefixtures("_one_core")
def test_a_local_cascade_is_recorded_and_moves_along(index, tmp_path, monkeypatch):
    put(Path("in/a.png"))
    put(Path("in/b.png"), 60)
    indexes.write_config(Path())
    assert IndexJob("in", out="library").run(LocalServer("closeup.toml")).objects == 2
    monkeypatch.chdir(tmp_path)
    Path("home").rename("moved")
    with Index("moved/library") as opened:
        assert opened.like_picture("moved/in/b.png")[0].file == Path("moved/in/b.png")
        assert len(opened.like_text("a red car")) == 2
    indexes.write_config(Path("moved"), "margin = 0.2")
    with Index("moved/library") as opened, pytest.raises(CloseupError, match="can't be compared"):
        opened.like_picture("moved/in/b.png")


@pytest.mark.slow
@pytest.mark.usefixtures("_one_core")
def test_parts_are_indexed_with_the_answers_of_their_other_classifiers(index):
    config = indexes.write_config(Path(), 'part = "badge"')
    networks.colour_classifier(Path("colour.onnx"))
    config.write_text(f"""{config.read_text()}
        [parts.badge]
        model = "detector.onnx"
        labels = ["red", "green", "blue badge", "tile"]
        classes = ["blue badge"]
        of = "red"
        [classifiers.colour]
        model = "colour.onnx"
        labels = ["R", "G", "B"]
        part = "badge"
        mean = 0
        std = 1
    """)
    Path("in").mkdir()
    patches = {"red": (40, 40, 200, 200), "blue": (100, 100, 140, 140)}
    Path("in/a.png").write_bytes(photos.painted((320, 240), **patches))
    videos.write(Path("in/b.mp4"), [videos.scene(**patches)] * 6)
    with LocalServer(config).connect() as client:
        index(server=client)
        with Index("library", client) as opened:
            matches = opened.like_picture("in/a.png", classes="blue badge")
    assert [(x.file.name, x.title) for x in matches] == [
        ("a.png", "blue badge, B"),
        ("b.mp4", "blue badge, B"),
    ]
    assert all(each.box == pytest.approx(patches["blue"], abs=4) for each in matches)
