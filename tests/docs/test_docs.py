"""The README's and the docs' snippets, against the default cascade."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from closeup_cli.main import parse
from support import photos, proxy, tools

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]


def snippets(language, containing=""):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text()))
        if containing in text
    ]


@pytest.fixture(scope="module")
def addresses(default_server, tmp_path_factory):
    """What the docs write, and what stands in for it here."""
    with proxy.nginx(tmp_path_factory.mktemp("nginx"), [default_server]) as front:
        yield {
            "localhost:8000": default_server.http_url.removeprefix("http://"),
            "localhost:8001": default_server.grpc_url.removeprefix("grpc://"),
            "https://vision.example.com/closeup": front.http_url,
            "company-ca.pem": str(front.options["ca_file"]),
            "Bearer TOKEN": proxy.HEADERS["Authorization"],
        }


@pytest.fixture
def localised(addresses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for name in ("photo.jpg", "photos/1.jpg", "photos/2.jpg"):
        (tmp_path / name).write_bytes(photos.jpeg())
    pattern = re.compile("|".join(map(re.escape, addresses)))
    return lambda text: pattern.sub(lambda found: addresses[found[0]], text)


@pytest.mark.parametrize("text", snippets("python"))
def test_python(localised, text, capsys):
    exec(compile(localised(text), "snippet", "exec"), {"__name__": "__main__"})
    assert re.search(r"\b(cat|tabby)\b", capsys.readouterr().out)


@pytest.mark.parametrize("text", snippets("sh", containing="curl "))
def test_curl(localised, text):
    script = f"set -eo pipefail; PATH=$PATH:{tools.PREFIX}/bin\n{localised(text)}"
    printed = subprocess.check_output(["bash", "-c", script], text=True)
    assert json.loads(printed)["objects"][0]["label"] == "cat"


@pytest.mark.parametrize("text", snippets("sh", containing="closeup "))
def test_every_command_line_parses(text):
    for line in re.findall(r"(?m)(?:^|\| )closeup (.*?)(?: [|<>#].*)?$", text):
        assert parse(shlex.split(line)).verb
