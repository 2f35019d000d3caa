"""Installs NVIDIA's perf_analyzer.

Its wheel needs glibc 2.38. On an older one, it runs on conda-forge's copy of a newer glibc.
"""

import asyncio
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from itertools import chain
from pathlib import Path

_WHEEL = "perf-analyzer==2.60.0"
_GLIBC = (2, 38)
_CONDA_PACKAGES = ["sysroot_linux-64 2.39.*", "libstdcxx >=14"]
_LIBRARIES = {
    "x86_64-conda-linux-gnu/sysroot/lib64": ["ld-linux-x86-64.so.2", "lib*.so.[0-9]"],
    "lib": ["libstdc++.so.6", "libgcc_s.so.1"],
}


def install_perf_analyzer() -> Path:
    """Installs it into this environment, and gives its path. It needs the [bench] extra."""
    home = Path(sys.prefix, "lib/perf_analyzer")
    shutil.rmtree(home, ignore_errors=True)
    tag = "manylinux_{}_{}_x86_64".format(*_GLIBC)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--platform", tag]
    subprocess.run([*pip, "--target", home, _WHEEL], check=True)

    # The wheel's own launcher drops the exit status, so ours starts the binary directly.
    command: list[Path | str] = [home / "perf_analyzer/bin/perf_analyzer"]
    if tuple(map(int, platform.libc_ver()[1].split(".")[:2])) < _GLIBC:
        libraries = asyncio.run(_fetch_libraries(home / "libraries"))
        command[:0] = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    subprocess.run([*command, "--version"], check=True, stdout=subprocess.DEVNULL)

    launcher = Path(sysconfig.get_path("scripts"), "perf_analyzer")
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
    return launcher


async def _fetch_libraries(target: Path) -> Path:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        _CONDA_PACKAGES,
        platforms=["linux-64", "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    target.mkdir()
    # The packages hold 500 MB, nearly all of it headers and locales.
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "prefix")
        await rattler.install(records, prefix, Path(scratch, "cache"), show_progress=False)
        for folder, patterns in _LIBRARIES.items():
            for library in chain.from_iterable(map((prefix / folder).glob, patterns)):
                shutil.copy(library, target)
    return target
