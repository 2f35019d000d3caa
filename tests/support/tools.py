"""Programs that the tests run, from conda-forge: python tests/support/tools.py"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

PREFIX = Path(sys.prefix, "tools")
_PACKAGES = ["nginx 1.31.*", "docker-compose 5.*", "jq"]


def find(name):
    found = shutil.which(name, path=f"{PREFIX / 'sbin'}:{PREFIX / 'bin'}")
    assert found, f"{name} is not installed: run `make .venv/tools`"
    return found


async def install():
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
    asyncio.run(install())
