"""The README's and the docs' snippets, against the default cascade."""

import json
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest
from PIL import Image

from closeup import Client
from closeup.tuning import search
from closeup.watch import checks, site
from closeup_cli.main import parse
from support import photos, proxy, tools, videos, web
from support.manual import PAGES, ROOT, blocks, command_lines, helmet_classifier

_LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
_FLAG = re.compile(r"--[\w-]+")
_SLOW = re.compile("tune_cascade|siglip-base")
# What a snippet must print, by the job that it calls. Any other names the cat.
_PRINTED = {
    "evaluate_detector": r"mAP [1-9]\d+\.\d, by class \{'cat': .*\ntop-1 100\.0% of 1 crops",
    "check_cascade": "The served cascade matches the plain loop",
    "tune_cascade": r"detector: FP32.*, \d\.\d\d times as fast",
    "write_config": r"\['classifiers\.helmet\.labels', 'classifiers\.helmet\.mean', ",
    "build_repository": r"--model-repository",
    "measure_throughput": r"[1-9][\d.]* photos/s, with a p95 of [1-9]\d* ms",
}


def snippets(language, containing=""):
    found = [
        pytest.param(
            text, id=f"{page.stem}-{number}", marks=[pytest.mark.slow] * bool(_SLOW.search(text))
        )
        for page in PAGES
        for number, text in enumerate(blocks(page, language))
        if containing in text
    ]
    # With none, pytest would only skip the test.
    assert found
    return found


@pytest.fixture(scope="module")
def addresses(default_server, tmp_path_factory):
    """What the docs write, and what stands in for it here."""
    with (
        proxy.nginx(tmp_path_factory.mktemp("nginx"), [default_server]) as front,
        web.in_front_of(default_server.grpc_url) as page,
    ):
        yield {
            "localhost:8000": default_server.http_url.removeprefix("http://"),
            "localhost:8001": default_server.grpc_url.removeprefix("grpc://"),
            "localhost:8080": page.removeprefix("http://"),
            "https://vision.example.com/closeup": front.http_url,
            "company-ca.pem": str(front.options["ca_file"]),
            "Bearer TOKEN": proxy.HEADERS["Authorization"],
        }


@cache
def cat_and_person():
    """The default cascade has an answer for the one, and none for the other."""
    photo = Image.new("RGB", (751, 300))
    with Image.open(photos.REAL / "astronaut.png") as person:
        photo.paste(person.resize((300, 300)), (451, 0))
    photo.paste(Image.fromarray(photos.upright(photos.jpeg())))
    return photos.encode(photo, "JPEG", quality=95)


@pytest.fixture
def localised(addresses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for name in ("photo.jpg", "photos/1.jpg", "photos/2.jpg"):
        (tmp_path / name).write_bytes(cat_and_person())
    cat = photos.upright(photos.jpeg())[:, :450, ::-1].copy()
    videos.write(tmp_path / "garden.mp4", [cat] * 4)
    (tmp_path / "site.toml").write_text('cameras.garden.source = "garden.mp4"')
    pattern = re.compile("|".join(map(re.escape, addresses)))
    return lambda text: pattern.sub(lambda found: addresses[found[0]], text)


def write_labels():
    Path("labelled/Egyptian cat").mkdir(parents=True)
    Path("labelled/Egyptian cat/1.jpg").write_bytes(photos.jpeg())
    coco = {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 451, 300]}],
    }
    Path("instances.json").write_text(json.dumps(coco))


@pytest.mark.parametrize("text", snippets("python"))
def test_python(localised, text, capsys, monkeypatch):
    job = next((each for each in _PRINTED if each in text), None)
    if job == "evaluate_detector":
        write_labels()
    elif job == "write_config":
        helmet_classifier(Path("helmet.onnx"))
    elif job == "tune_cascade":
        # Each further setting takes a server, and test_commands.py tries them all.
        monkeypatch.setattr(search, "_SETTINGS", ())
        for number in range(1, 46):
            Path(f"photos/{number}.jpg").write_bytes(cat_and_person() + bytes(number))
    exec(compile(localised(text), "snippet", "exec"), {"__name__": "__main__"})
    assert re.search(_PRINTED.get(job, r"\b(cat|tabby)\b"), capsys.readouterr().out)


@pytest.mark.parametrize("text", snippets("sh", containing="curl "))
def test_curl(localised, text):
    script = f"set -eo pipefail; PATH=$PATH:{tools.PREFIX}/bin\n{localised(text)}"
    printed = subprocess.check_output(["bash", "-c", script], text=True)
    assert "cat" in [each["label"] for each in json.loads(printed)["objects"]]


def test_the_snippets_photo_holds_an_object_without_an_answer(default_server):
    with Client(default_server.grpc_url) as client:
        objects = client.predict(cat_and_person()).objects
    assert ("person", {}) in [(each.label, each.classifications) for each in objects]


@pytest.mark.parametrize("text", snippets("toml", containing="[cameras."))
def test_a_site(text, default_server, tmp_path, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)", text):
        monkeypatch.setenv(variable, "s3cret")
    (path := tmp_path / "site.toml").write_text(text)
    with Client(default_server.grpc_url) as client:
        assert checks.against_cascade(site.load(path)[0], client.describe()) == []


def test_a_command_line_is_found_wherever_it_stands():
    script = """
        find . | A=1 .venv/bin/closeup predict - \\
            --json > 'a b' # closeup nothing
        cd x && python -m closeup serve & docker run closeup --flag
    """
    assert command_lines(script) == [["predict", "-", "--json"], ["serve"]]


def test_every_command_line_parses():
    lines = [line for each in snippets("sh") for line in command_lines(*each.values)]
    assert {parse(line).verb for line in lines} >= {"predict", "serve", "build", "check", "init"}


def test_every_flag_in_a_sentence_s_command_exists(capsys):
    text = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"`closeup (\w+) ([^`]*--[^`]*)`", text)
    assert commands
    for verb, rest in commands:
        with pytest.raises(SystemExit):
            parse([verb, "--help"])
        known = _FLAG.findall(capsys.readouterr().out)
        assert set(_FLAG.findall(rest)) <= set(known), f"closeup {verb} {rest}"


def test_every_link_leads_somewhere():
    pages = [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md"]
    links = [(page, *link) for page in pages for link in _LINK.findall(page.read_text())]
    assert links
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), (page, file)
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in anchors, (page, file)
