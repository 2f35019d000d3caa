"""Each of import-linter's contracts notices an import that breaks it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


PLANTED = [
    ("closeup_server/errors.py", "closeup", "The packages import one way"),
    ("closeup/_client.py", "closeup_cli.values", "The packages import one way"),
    ("closeup/_client.py", "closeup_server.errors", "The clients need nothing"),
    ("closeup/_client.py", "closeup_runtime.triton", "The clients need nothing"),
    ("closeup_cli/main.py", "closeup._text", "The command line imports only"),
    ("closeup_cli/verbs/web.py", "closeup.photos.job", "The command line imports only"),
    ("closeup_cli/flags.py", "closeup_server.extras", "The command line imports only"),
    ("closeup_cli/verbs/tune.py", "closeup_cli.verbs.eval", "No verb imports another"),
    ("closeup/video/counts.py", "argparse", "The SDK has no flags"),
    ("closeup/_outputs/labels.py", "closeup.photos", "The SDK imports from the jobs"),
    ("closeup_server/networks/coco.py", "closeup_server.plan.sizing", "The server imports"),
    ("closeup_runtime/gate.py", "closeup_runtime.serving.call", "The runtime imports"),
    ("closeup_runtime/flags.py", "closeup_runtime.tensors", "The supervisor needs only"),
    ("closeup_runtime/cascade/windows.py", "closeup_runtime.cascade.routes", "No circle among"),
    ("closeup/_table.py", "closeup._results", "No circle among"),
    ("closeup/photos/paths.py", "closeup.photos.inputs", "No circle among"),
    (
        "closeup_server/networks/labels.py",
        "closeup_server.networks.exports.export",
        "No circle among",
    ),
    ("closeup/_text.py", "closeup", "The SDK imports from the jobs"),
    ("closeup/_local.py", "closeup", "No circle through"),
    ("closeup_server/config/schema.py", "closeup_server.config", "No circle through"),
]
JOBS = sorted(x.parent.name for x in ROOT.glob("client/closeup/[a-z]*/__init__.py"))


@pytest.mark.parametrize(("file", "imported", "contract"), PLANTED)
def test_a_planted_import_is_found(tmp_path, file, imported, contract):
    for folder in ("client", "server"):
        shutil.copytree(
            ROOT / folder,
            tmp_path,
            ignore=shutil.ignore_patterns("__pycache__"),
            dirs_exist_ok=True,
        )
    with (tmp_path / file).open("a") as source:
        source.write(f"\nif TYPE_CHECKING:\n    import {imported}\n")

    program = Path(sysconfig.get_path("scripts"), "lint-imports")
    ended = subprocess.run(
        [program, "--no-cache", "--config", ROOT / "pyproject.toml"],
        cwd=tmp_path,
        env={**os.environ, "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1
    assert re.search(rf"(?m)^{contract}.* BROKEN", ended.stdout), ended.stdout


def test_every_job_imports_without_an_extra_and_documents_its_names():
    extras = "av scipy onnx onnxruntime pydantic tomlkit matplotlib pycocotools starlette uvicorn"
    extras += " lancedb pyarrow"
    program = f"""
import importlib, sys
sys.modules.update(dict.fromkeys({extras!r}.split()))
for name in {JOBS}:
    package = importlib.import_module("closeup." + name)
    assert package.__all__ and all(getattr(package, x).__doc__ for x in package.__all__), name
"""
    assert {"photos", "video", "accuracy"} < set(JOBS)
    subprocess.run([sys.executable, "-c", program], check=True)
