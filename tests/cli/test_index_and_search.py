"""`closeup index` and `closeup search`, and what a killed run or a full disk leaves."""

import json
import logging
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from closeup.search import Index
from closeup_cli.main import parse, run
from support import indexes, mounts
from support.indexes import put

# It commits after each photo, and optimises often, so that a kill lands in those.
EAGER = """
import sys
from closeup.search import writer
from closeup_cli.main import main
writer._SECONDS, writer._COMMITS_BETWEEN_OPTIMISING = 0, 3
main()
"""


@pytest.fixture
def words(looking, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    return ["index", "in", "--out=library", f"--url={looking.server.grpc_url}"]


def contents(folder="library"):
    with Index(folder) as index:
        return indexes.contents(index)


def fill(count, colours=("red", "blue")):
    for n in range(count):
        put(Path(f"in/{n}.png"), n, colours)
    return sorted((f"in/{n}.png", colour) for n in range(count) for colour in colours)


def test_from_a_folder_to_a_table_and_json(words, capsys, caplog, looking_config):
    fill(2)
    Path("in/bad.jpg").write_text("no photo")
    assert run(words) == 1
    assert caplog.messages[-1] == "Files: 2 indexed, 1 failed. Objects in the index: 4."

    assert run(["search", "library", "--like=in/1.png", "--top=1", "--classes=blue"]) == 0
    assert caplog.messages[-1].startswith("Searching for object 2: blue")
    assert "\n  1: red" in caplog.messages[-1]
    head, row = (" ".join(each.split()) for each in capsys.readouterr().out.splitlines())
    assert (head, row) == ("similarity object box file", "1.000 blue 384 256 512 352 in/1.png")
    assert run(["search", "library", "--text=a car", "--json", f"--config={looking_config}"]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [list(each) for each in lines] == [["file", "label", "box", "similarity"]] * 4


@pytest.mark.parametrize(
    "line",
    [
        "index in",
        "index in --out=",
        "search library",
        "search library --text=a --like=b",
        "search library --text=a --object=1",
        "search library --text=a --report=a.jpg",
    ],
)
def test_wrong_usage(line):
    with pytest.raises(SystemExit, match="2"):
        parse(line.split())


@pytest.mark.slow
def test_sigkill_loses_and_doubles_nothing(words):
    fill(40, ("red",))
    assert run(words) == 0
    after, delays = fill(60), random.Random(0)
    for _ in range(6):
        versions = Path("library/objects.lance/_versions")
        before = set(versions.iterdir())
        with subprocess.Popen([sys.executable, "-c", EAGER, *words]) as process:
            while process.poll() is None and set(versions.iterdir()) == before:
                time.sleep(0.005)
            time.sleep(delays.uniform(0, 0.3))
            process.kill()
        held = contents()
        # Each photo is there as it was, or as it is now.
        assert len(set(held)) == len(held)
        assert {(f"in/{n}.png", "red") for n in range(40)} <= set(held)
    assert len(held) > 40
    assert run(words) == 0
    assert contents() == after


@pytest.mark.slow
@pytest.mark.parametrize("size", ["4k", "12k", "48k", "100k"])
def test_a_full_disk_loses_and_doubles_nothing(words, size):
    expected, words = fill(40), [*words, "--out=small/library"]
    (small := Path("small").absolute()).mkdir()
    script = '"$@"; status=$?; cp -r small kept; exit $status'
    command = [*mounts.with_tmpfs(small, size), "sh", "-c", script, "sh"]
    ran = subprocess.run([*command, sys.executable, "-c", EAGER, *words], stderr=subprocess.PIPE)
    assert ran.returncode == 1
    assert ran.stderr.endswith(b"Can't write to small/library: No space left on device.\n")
    shutil.copytree("kept", "small", dirs_exist_ok=True)
    assert run(words) == 0
    assert contents("small/library") == expected


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_lancedb_connects_to_nothing(words, looking):
    fill(2)
    for line in (words, ["search", "library", "--like=in/0.png"]):
        tracing = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect", "--output=calls"]
        subprocess.run([*tracing, sys.executable, "-m", "closeup", *line], check=True)
        calls = [each for each in Path("calls").read_text().splitlines() if "AF_INET" in each]
        port = looking.server.grpc_url.rpartition(":")[2]
        assert calls
        assert all(f"htons({port})" in each for each in calls)
