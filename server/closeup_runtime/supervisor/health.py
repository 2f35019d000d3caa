"""The health check. Triton's own routes may report ready after a model's process has died.

Usage: python3 -m closeup_runtime.supervisor.health
"""

import os
import sys
import time
from pathlib import Path

from closeup_runtime.flags import FOLDER_VARIABLE

# The supervisor renews this flag for as long as it finds nothing wrong.
READY = "ready"
_STALE_SECONDS = 10


def run_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or "/dev/shm/closeup")


def is_ready(folder: Path) -> bool:
    try:
        return time.time() - (folder / READY).stat().st_mtime < _STALE_SECONDS
    except OSError:
        return False


if __name__ == "__main__":
    sys.exit(0 if is_ready(run_folder()) else "Closeup is starting, restarting or stopping.")
