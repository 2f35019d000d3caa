"""The image of docker/Dockerfile without Docker: its files in a folder, and its environment.

Our side is read from the Dockerfile. NVIDIA's side is laid out as Triton's build.py lays it out,
with the Triton of the embedded server in place of theirs.
"""

import importlib.metadata
import json
import re
import shlex
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path
from string import Template

from closeup_server.embedded import host, launch
from closeup_server.files import folders
from support import tools

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
DALI = "/opt/tritonserver/backends/dali/wheel/dali"
# What build.py sets for 26.08 that a program needs. Of the two long lists, this is the start.
NVIDIA_S_VARIABLES = {
    "PATH": "/opt/tritonserver/bin:/usr/bin:/bin",
    "LD_LIBRARY_PATH": "/opt/hpcx/ucc/lib/:/opt/hpcx/ucx/lib/",
    "PYTHONPATH": f"{DALI}:",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "TRITON_SERVER_GPU_ENABLED": "1",
    "TRITON_SERVER_USER": "triton-server",
    "UCX_MEM_EVENTS": "no",
}
_PACKAGES = Path(sysconfig.get_path("purelib"))
# Unlike NVIDIA's, this Triton lacks one flag and needs NumPy 1. On Python 3.11 its models also
# ignore PYTHONPATH, so a .pth file passes it on.
_TRITONSERVER = """#!/bin/bash
for flag; do [[ $flag == --http-max-input-size=* ]] || flags+=("$flag"); done
tr : '\\n' <<< "$PYTHONPATH" > {packages}/image.pth
PATH={python}/bin:$PATH PYTHONPATH= LD_LIBRARY_PATH={libraries} \\
    exec {program} --backend-directory={backends} --allow-gpu-metrics=false "${{flags[@]}}"
"""


def instructions(name, stages=("server", "bundle"), text=DOCKERFILE):
    """The arguments of each such instruction in these stages."""
    found, stage = [], None
    for keyword, rest in re.findall(r"(?m)^([A-Z]+) (.*)", text.replace("\\\n", "")):
        if keyword == "FROM":
            stage = rest.split()[-1]
        elif keyword == name and stage in stages:
            rest = rest.partition("CMD ")[2] if name == "HEALTHCHECK" else rest
            found.append(json.loads(rest) if rest.startswith("[") else shlex.split(rest))
    return found


def variables(text=DOCKERFILE):
    """Those of the finished image."""
    known = dict(NVIDIA_S_VARIABLES)
    for pairs in instructions("ENV", text=text):
        settings = (each.split("=", 1) for each in pairs)
        known |= {name: Template(value).substitute(known) for name, value in settings}
    return known


class Image:
    def __init__(self, folder, repository):
        self.folder = folder
        self._add_python()
        self._add_triton()
        for *_, source, target in instructions("COPY"):
            if (ROOT / source).is_file():
                continue
            source = repository if source == "build/repository" else ROOT / source
            shutil.copytree(source, self.inside(target), ignore=shutil.ignore_patterns("*.pyc"))

    def inside(self, text):
        """With the image's own paths moved into the folder."""
        return re.sub(r"(?<![\w/])(?=/opt/|/models\b)", str(self.folder), text)

    def options(self, dockerfile=DOCKERFILE, numpy=2):
        """For subprocess. Nothing of this process's environment gets through."""
        environment = {name: self.inside(value) for name, value in variables(dockerfile).items()}
        environment["PATH"] = f"{self.folder}/python/bin:{environment['PATH']}"
        environment["HOME"] = str(self.folder)
        # A container has a /dev/shm of its own.
        environment["CLOSEUP_RUN_FOLDER"] = str(self.folder / self._workspace.name)
        if numpy == 1:
            environment["PYTHONPATH"] = f"{self._for_triton}:{environment['PYTHONPATH']}"
        return {"env": environment, "cwd": self.inside("/opt/tritonserver")}

    def command(self, arguments):
        return [self.inside(str(each)) for each in arguments]

    def run(self, *arguments, **options):
        return subprocess.run(
            self.command(arguments), capture_output=True, text=True, **self.options(**options)
        )

    def _add_python(self):
        """Its own packages are those of requirements.txt. All others lie in DALI's folder, and so
        does NumPy 2, which DALI's wheel brings along."""
        text = (folders.MODEL_REPOSITORY / "requirements.txt").read_text()
        files = (importlib.metadata.files(each) for each in re.findall(r"(?m)^[\w-]+", text))
        required = {_PACKAGES / file.parts[0] for each in files for file in each}
        numpy_1 = {_PACKAGES / "numpy", _PACKAGES / "numpy.libs"}
        others = set(_PACKAGES.iterdir()) - required - numpy_1 - set(_PACKAGES.glob("closeup*"))
        _link(required, _new_environment(self.folder / "python"))
        _link([*others, *tools.numpy_2().glob("numpy*")], Path(self.inside(DALI)))
        # The embedded server's backends come from our package.
        self._for_triton = _new_environment(self.folder / "triton")
        _link([*required, *numpy_1, folders.PACKAGE], self._for_triton)

    def _add_triton(self):
        (self.folder / "nothing").mkdir()
        self._workspace = launch.make_workspace(self.folder / "nothing")
        backends = shutil.move(self._workspace / "backends", self.folder)
        shutil.rmtree(self._workspace)
        parts = {
            "python": self.folder / "triton",
            "packages": self._for_triton,
            "libraries": launch.environment("cpu")["LD_LIBRARY_PATH"],
            "program": host.triton_folder() / "bin/tritonserver",
            "backends": backends,
        }
        scripts = {
            "/opt/tritonserver/bin/tritonserver": _TRITONSERVER.format(
                **{name: shlex.quote(str(each)) for name, each in parts.items()}
            ),
            # NVIDIA's prints its banners first.
            "/opt/nvidia/nvidia_entrypoint.sh": '#!/bin/bash\nexec "$@"\n',
        }
        for name, text in scripts.items():
            path = Path(self.inside(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)


def _new_environment(folder):
    """Gives its folder of packages."""
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/*/site-packages"))


def _link(paths, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        (folder / path.name).symlink_to(path)
