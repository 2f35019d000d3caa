"""Closeup as users install it: in a new environment outside the checkout, with no constraints.

`make test-install` runs the cases that download every dependency of the server again.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests

from support import photos, sites

ROOT = Path(__file__).parents[2]
PHOTO = photos.painted((64, 48), red=(8, 8, 40, 40))
PROGRAM = """
import importlib.metadata, sys, numpy, closeup
installed = {each.name for each in importlib.metadata.distributions()}
assert not installed & {"onnx", "nvidia-pytriton", "pydantic"}, installed
for url in sys.argv[1:]:
    with closeup.Client(url) as client:
        result = client.predict(numpy.full((9, 9, 3), (0, 0, 255), "u1"))
    print(numpy.__version__[0], *result.labels)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """By way of the source archive, which must hold all that the wheel needs."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder],
        cwd=ROOT,
        check=True,
    )
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, *folder.iterdir()], cwd=folder, check=True)
    return next(folder.glob("*.whl")).as_uri()


class Environment:
    def __init__(self, folder):
        self.folder = folder
        (folder / "a.png").write_bytes(PHOTO)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)

    def install(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.folder / "env/bin/python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *arguments], check=True)

    def run(self, program, *arguments):
        variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        command = [self.folder / "env/bin" / program, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )

    def assert_runs(self, *arguments):
        ended = self.run("closeup", *arguments)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def assert_predicts(self, *flags):
        printed = self.assert_runs("predict", "a.png", "--json", *flags)
        assert json.loads(printed)["objects"][0]["box"] == [8, 8, 40, 40]


def source_of(request, name):
    if name == "wheel":
        return request.getfixturevalue("wheel")
    # The pip that comes with Python 3.11 refuses a git URL that has no host.
    return ROOT.as_uri().replace("file://", "git+file://localhost", 1)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_the_base_install_with_numpy_2(request, paint, tmp_path, source):
    environment = Environment(tmp_path)
    environment.install(f"closeup @ {source_of(request, source)}")

    environment.assert_predicts("--url", paint.server.grpc_url)
    ended = environment.run("python", "-c", PROGRAM, paint.server.grpc_url, paint.server.http_url)
    assert ended.stdout == "2 red\n2 red\n", ended.stderr
    assert "[server] extra" in environment.run("closeup", "serve").stderr
    assert list(tmp_path.glob("env/lib/*/site-packages/closeup/py.typed"))


def test_the_wheel_builds_and_serves_on_this_environment_s_dependencies(
    wheel, paint_config, tmp_path
):
    environment = Environment(tmp_path)
    environment.install("--no-deps", wheel)
    # A folder named in a .pth file isn't searched for more of them, so the checkout stays unseen.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment.assert_predicts("--config", paint_config)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_server_extra_and_those_that_need_it(request, paint_config, tmp_path, source):
    environment, url = Environment(tmp_path), source_of(request, source)
    environment.install(f"closeup[server] @ {url}")
    environment.assert_predicts("--config", paint_config)

    environment.install(f"closeup[eval] @ {url}")
    config = f"--config={paint_config}"
    environment.assert_runs("predict", "a.png", "--dataset=set", config)
    assert "100" in environment.assert_runs("eval", "set", "--yolo=set/data.yaml", config)

    environment.install(f"closeup[openvino] @ {url}")
    faster = paint_config.with_name("openvino.toml")
    faster.write_text(f'{paint_config.read_text()}\naccelerator = "openvino"')
    environment.assert_predicts("--config", faster)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("extra", ["video", "watch", "dataset", "search", "web", "bench"])
def test_an_extra_without_the_server(request, tmp_path, monkeypatch, paint, source, extra):
    environment, url = Environment(tmp_path), f"--url={paint.server.grpc_url}"
    environment.install(f"closeup[{extra}] @ {source_of(request, source)}")
    monkeypatch.chdir(tmp_path)
    site = sites.write()
    match extra:
        case "video":
            assert " red from " in environment.assert_runs("track", "gate.mp4", url, "--blur=b.mp4")
        case "watch":
            assert "red entered yard" in environment.assert_runs("watch", site, url, "--port=0")
        case "dataset":
            environment.assert_runs("predict", "a.png", "--dataset=set", url)
            assert Path("set/labels/a.txt").read_text().startswith("0 ")
        case "search":
            url = f"--url={request.getfixturevalue('looking').server.grpc_url}"
            environment.assert_runs("index", "a.png", "--out=library", url)
            assert "a.png" in environment.assert_runs("search", "library", "--like=a.png", url)
        case "web":
            command = [tmp_path / "env/bin/closeup", "web", "--port=0", url]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                try:
                    (page,) = re.findall(r"http://[\d.:]+", server.stdout.readline())
                    assert "Closeup" in requests.get(page, timeout=60).text
                    assert requests.post(f"{page}/predict", PHOTO, timeout=60).json()["objects"]
                finally:
                    server.terminate()
        case "bench":
            environment.assert_runs("bench", "a.png", "--print-command", url)
            assert Path("closeup-bench/input.json").exists()
