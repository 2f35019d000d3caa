"""What the Triton wheel needs from this machine. It imports nothing that could be missing."""

import ctypes.util
import importlib.util
import platform
import sys
import sysconfig
from pathlib import Path

from closeup_server.errors import StartError

_PYTHONS = ("3.11", "3.12")
_GLIBC = (2, 35)
_ELSEWHERE = "Run the server in Docker or WSL2, and reach it with --url."


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def check_platform() -> None:
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        raise StartError(
            f"The server needs Linux on x86-64, not {system} on {machine}. {_ELSEWHERE}"
        )
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < _GLIBC:
        raise StartError(
            "The server needs glibc 2.35 or later (Ubuntu 22.04, Debian 12), "
            f"not {library or 'another C library'} {version}. {_ELSEWHERE}"
        )
    if python_version() not in _PYTHONS:
        raise StartError(
            f"The server needs Python {' or '.join(_PYTHONS)}, not {python_version()}. "
            "Make the environment with one of those."
        )


def triton_folder() -> Path:
    spec = importlib.util.find_spec("pytriton")
    if spec is None or spec.origin is None:
        raise StartError("Triton is not installed. Install Closeup with its [server] extra.")
    return Path(spec.origin).with_name("tritonserver")


def libpython_folder() -> Path | None:
    """Where the shared library of this Python lies; None if the system's loader finds it."""
    name = f"python{python_version()}"
    for folder in (sysconfig.get_config_var("LIBDIR"), Path(sys.base_prefix, "lib")):
        if folder and Path(folder, f"lib{name}.so.1.0").is_file():
            return Path(folder)
    if ctypes.util.find_library(name):
        return None
    raise StartError(
        f"Triton needs lib{name}.so.1.0, which this Python lacks. On Debian or Ubuntu run "
        f"`sudo apt install lib{name}`; otherwise use a Python built with --enable-shared."
    )


if __name__ == "__main__":
    # `make setup` asks first, so that nobody installs 1.5 GB that can't run.
    try:
        check_platform()
        libpython_folder()
    except StartError as error:
        sys.exit(str(error))
