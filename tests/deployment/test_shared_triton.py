"""Someone else's Triton: two cascades and a stranger's model, explicit model control, and a Python
without this package. The container's entry point runs it."""

import itertools
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import tritonclient.grpc

from closeup import Client, UnavailableError
from closeup_cli.main import run
from closeup_runtime.supervisor import health
from closeup_server.embedded import launch
from closeup_server.embedded.ports import Ports, claim
from closeup_server.files import folders
from support import photos, updates
from support.checks import until

PHOTO = photos.painted((64, 64), red=(8, 8, 40, 40))
STRANGER = """
backend: "python"
input { name: "X" data_type: TYPE_FP32 dims: [1] }
output { name: "Y" data_type: TYPE_FP32 dims: [1] }
instance_group { kind: KIND_CPU }
"""
# As `python3 -m`, but the models' processes inherit no path to it.
SUPERVISE = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("closeup_runtime.supervisor", run_name="__main__")
"""


def add(config_file, repository, capsys):
    """Returns the load order that the build prints."""
    assert run(["build", f"--config={config_file}", f"--out={repository}", "--shared"]) == 0
    return capsys.readouterr().out.splitlines()[-1].split()


@pytest.fixture
def elsewhere(tmp_path):
    """Their Python, and their Triton's backends, which carry what they need."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python3"
    environment = {**launch.environment("cpu"), "PYTHONPATH": ""}
    environment["PATH"] = f"{python.parent}:{environment['PATH']}"
    for package in ("closeup", "closeup_runtime", "closeup_server.config"):
        assert subprocess.run([python, "-c", f"import {package}"], env=environment).returncode

    (tmp_path / "nothing").mkdir()
    workspace = launch.make_workspace(tmp_path / "nothing")
    for backend in ("dali", "onnxruntime"):
        path = workspace / "backends" / backend / "model.py"
        path.write_text(
            f"import sys; sys.path.append('{folders.PACKAGE.parent}')\n{path.read_text()}"
        )
    yield SimpleNamespace(python=python, environment=environment, workspace=workspace)
    shutil.rmtree(workspace)


def test_two_cascades_and_an_update_among_strangers(elsewhere, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("closeup_server.local.usable_cores", lambda: 1)
    built, models = tmp_path / "built", elsewhere.workspace / "models"
    (built / "stranger/1").mkdir(parents=True)
    (built / "stranger/config.pbtxt").write_text(STRANGER)
    (built / "stranger/1/model.py").write_text("class TritonPythonModel:\n def execute(*_): ...")
    old = add(updates.config(tmp_path / "old", "old", "shop"), built, capsys)
    new = add(updates.config(tmp_path / "new", "new", "shop_v2"), built, capsys)
    shutil.move(built, models)

    ports, run_folder = claim(Ports()), tmp_path / elsewhere.workspace.name
    command = [elsewhere.python, "-c", SUPERVISE, models / "shop/1"]
    command += [*launch.command(elsewhere.workspace, ports, "127.0.0.1")]
    command += ["--model-control-mode=explicit", *(f"--load-model={x}" for x in ("stranger", *old))]
    environment = {**elsewhere.environment, "CLOSEUP_RUN_FOLDER": str(run_folder)}
    address, answers, done = f"127.0.0.1:{ports.grpc}", Counter(), threading.Event()

    with (
        subprocess.Popen(command, env=environment, cwd=elsewhere.workspace) as supervisor,
        tritonclient.grpc.InferenceServerClient(address) as triton,
        Client(address, model="shop", retries=0) as first,
        Client(address, model="shop_v2", retries=0) as second,
        ThreadPoolExecutor(1) as pool,
    ):

        def load(client, stop):
            images = itertools.takewhile(lambda _: not stop(), itertools.repeat(PHOTO))
            for outcome in client.predict_many(images, concurrency=2):
                answers[client is first, updates.version_of(outcome)] += 1

        try:
            until(lambda: health.is_ready(run_folder) or supervisor.poll() is not None)
            loading = pool.submit(load, first, done.is_set)
            triton.load_model("shop_v2")
            for ask in (second.describe, lambda: second.predict(PHOTO)):
                with pytest.raises(UnavailableError, match="shop_v2_preprocess is not loaded"):
                    ask()
            for model in new[:-1]:
                triton.load_model(model)
            load(second, lambda: answers[False, "new"] > 10)
            done.set()
            loading.result()

            unloading = pool.submit(lambda: [triton.unload_model(each) for each in reversed(old)])
            load(second, unloading.done)
            assert triton.is_model_ready("stranger")
            assert not triton.is_model_ready("shop")
        finally:
            done.set()
            supervisor.send_signal(signal.SIGTERM)
    assert set(answers) == {(True, "old"), (False, "new")}
    assert (supervisor.returncode, run_folder.exists()) == (0, False)


def test_a_shared_build_replaces_its_own_models_alone(tmp_path, capsys, caplog):
    config_file, repository = updates.config(tmp_path / "old", "old", "shop"), tmp_path / "models"
    (repository / "shop_crops_theirs").mkdir(parents=True)
    add(config_file, repository, capsys)
    config_file.write_text(config_file.read_text().replace("classifiers.level", "classifiers.kind"))
    order = add(config_file, repository, capsys)
    assert {each.name for each in repository.iterdir()} == {*order, "shop_crops_theirs"}

    config_file.write_text(config_file.read_text().replace('"shop"', '"shop_crops"'))
    assert run(["build", f"--config={config_file}", f"--out={repository}", "--shared"]) == 1
    assert re.search("has a model shop_crops already", caplog.text)
