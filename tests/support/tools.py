"""Programs that the tests run, and a second NumPy: python tests/support/tools.py"""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX = Path(sys.prefix, "tools")
_PACKAGES = ["nginx 1.31.*", "docker-compose 5.*", "jq", "mosquitto 2.*"]
_NUMPY_2 = "numpy==2.4.*"


def find(name):
    found = shutil.which(name, path=f"{PREFIX / 'sbin'}:{PREFIX / 'bin'}")
    assert found, f"{name} is not installed: run `make .venv/tools`"
    return found


def numpy_2():
    """The folder that holds it. This environment's own is NumPy 1, for Triton's wheel."""
    folder = PREFIX / "numpy-2"
    assert (folder / "numpy").is_dir(), "NumPy 2 is not installed: run `make .venv/tools`"
    return folder


async def install_programs():
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        _PACKAGES,
        platforms=["linux-64", "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with tempfile.TemporaryDirectory() as cache:
        await rattler.install(records, PREFIX, Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_programs())
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile"]
    # pip would warn of conflicts with this environment, which the folder is no part of.
    subprocess.run(
        [*pip, "--no-warn-conflicts", "--target", PREFIX / "numpy-2", _NUMPY_2], check=True
    )
