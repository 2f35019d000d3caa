"""The folder, command line and environment that Triton's wheel starts from."""

import os
import shutil
import sys
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path

from closeup_server.embedded import host, leftovers, python_backend
from closeup_server.embedded.ports import Ports
from closeup_server.errors import StartError
from closeup_server.files import folders
from closeup_server.plan.sizing import Device

# By default glibc gives each large buffer back at once, and the next photo faults every page in
# again: that took two fifths of a 12 MP photo's time outside the networks. Only its main arena
# keeps buffers so large.
_REUSE_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    # DALI's own pool for large buffers never gives one back.
    "DALI_MALLOC_POOL_THRESHOLD": "4000M",
    # Or DALI would allocate its buffers anew whenever a batch is a tenth smaller than the last.
    "DALI_HOST_BUFFER_SHRINK_THRESHOLD": "0",
}


def make_workspace(repository: Path) -> Path:
    """A private folder with the three backends and the models."""
    scratch = _scratch_folder()
    leftovers.remove_abandoned(scratch)
    workspace = Path(tempfile.mkdtemp(prefix=leftovers.PREFIX, dir=scratch))
    try:
        _add_backends(workspace / "backends")
        # Its own files, so that a restart finds them after the cache has been emptied.
        for path in folders.files_in(repository):
            _link_or_copy(path, workspace / "models" / path.relative_to(repository))
    except BaseException:
        shutil.rmtree(workspace, ignore_errors=True)
        raise
    return workspace


def _add_backends(backends: Path) -> None:
    python_backend.copy_to(backends / "python")
    for name in ("dali", "onnxruntime"):
        (backends / name).mkdir()
        shutil.copy(
            folders.PACKAGE / f"embedded/backends/{name}_backend.py", backends / name / "model.py"
        )


def _link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


def _scratch_folder() -> Path:
    for folder in map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp")):
        # The run's folder in /dev/shm has the workspace's name.
        is_plain = folders.suits_triton(folder) and folder.resolve() != leftovers.SHARED_MEMORY
        if is_plain and os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
            return folder
    raise StartError(
        "No temporary folder lets programs run. Set TMPDIR to one that isn't mounted noexec, "
        "with only letters, digits and _ . - / in its path."
    )


def command(workspace: Path, ports: Ports, address: str) -> list[str]:
    return [
        str(host.triton_folder() / "bin/tritonserver"),
        f"--model-repository={workspace / 'models'}",
        f"--backend-directory={workspace / 'backends'}",
        # Our configs are complete, and completing one would start each model twice.
        "--disable-auto-complete-config",
        # A failed load ends the server at once, rather than after unloading the rest.
        "--exit-timeout-secs=0",
        "--allow-gpu-metrics=false",
        # Each pooled call would keep a buffer as large as the largest upload that it ever held.
        "--grpc-infer-allocation-pool-size=0",
        *(f"--{name}-address={address}" for name in ports._fields),
        *(f"--{name}-port={port}" for name, port in ports._asdict().items()),
    ]


def environment(device: Device) -> dict[str, str]:
    libraries = host.triton_folder().parents[1] / "nvidia_pytriton.libs"
    return {
        **_REUSE_MEMORY,
        **os.environ,
        "LD_LIBRARY_PATH": _prepend("LD_LIBRARY_PATH", libraries, host.libpython_folder()),
        # Each model's process finds its packages through the first python3 on the path.
        "PATH": _prepend("PATH", Path(sys.executable).parent),
        "PYTHONPATH": _python_path(),
        # Triton would reserve memory on every GPU that it sees.
        **({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
        # NumPy does no heavy work here, and would start a thread for each core in each process.
        "OPENBLAS_NUM_THREADS": "1",
    }


def _python_path() -> str:
    """The user's, less any folder whose `model` Triton would import instead of a backend's."""
    entries = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    harmless = (each for each in entries if not PathFinder.find_spec("model", [str(each)]))
    return os.pathsep.join(str(each.resolve()) for each in harmless)


def _prepend(variable: str, *paths: Path | None) -> str:
    return os.pathsep.join(str(part) for part in (*paths, os.environ.get(variable)) if part)
