"""Empty files through which the models' processes and the supervisor tell each other things.

Triton passes no signal on to a Python model.
"""

import os
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "CLOSEUP_RUN_FOLDER"
# The supervisor sets this one when no more requests are to be taken.
DRAINING = "draining"
# A public model sets this one to ask for a restart. No answer can be trusted until then.
BROKEN = "broken"


def is_supervised() -> bool:
    return FOLDER_VARIABLE in os.environ


def folder() -> Path:
    """The supervisor's. Without one, the models of one Triton agree on another."""
    path = Path(os.environ.get(FOLDER_VARIABLE) or f"/dev/shm/closeup-{os.getuid()}-{os.getppid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    return path


class Flags:
    def __init__(self, path: Path) -> None:
        self._folder = path

    def set(self, name: str) -> None:
        (self._folder / name).touch()

    def clear(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def is_set(self, name: str) -> bool:
        return (self._folder / name).exists()

    def remove_all(self) -> None:
        """With the folder. A file with content is no flag, and stays."""
        with suppress(OSError):
            for path in self._folder.iterdir():
                if path.is_file() and not path.stat().st_size:
                    path.unlink()
            self._folder.rmdir()
