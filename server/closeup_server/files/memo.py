"""Results that take a network's time, cached so that a rebuild needs only the new ones."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from closeup_server.files import folders

_SETTINGS_KEPT = 16


@cache
def code_digest() -> str:
    """Changes with any code that shapes a repository."""
    digest = hashlib.sha256()
    sources = (folders.PACKAGE, folders.RUNTIME, folders.MODEL_REPOSITORY, folders.DALI_PIPELINES)
    for source in sources:
        for path in folders.files_in(source):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class Memo:
    def __init__(self, settings: str) -> None:
        """`settings` stands for all that shapes a result, apart from its own key."""
        root = folders.cache() / "features"
        self._folder = root / _name(settings + code_digest())
        self._folder.mkdir(parents=True, exist_ok=True)
        os.utime(self._folder)
        # Another build may be tidying up too.
        with suppress(FileNotFoundError):
            for stale in sorted(root.iterdir(), key=os.path.getmtime)[:-_SETTINGS_KEPT]:
                shutil.rmtree(stale, ignore_errors=True)

    def get(self, key: str, compute: Callable[[], Any]) -> Any:
        """As JSON, so a file that is cut short or still being written can't pass for a result."""
        path = self._folder / f"{_name(key)}.json"
        with suppress(OSError, ValueError):
            return json.loads(path.read_bytes())["result"]
        result = compute()
        with suppress(FileNotFoundError):
            path.write_text(json.dumps({"result": result}))
        return result


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
