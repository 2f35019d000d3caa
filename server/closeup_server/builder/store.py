"""Puts a repository in place whole or not at all: where the user asks, or in the cache."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from closeup_server import folders
from closeup_server.builder import repository
from closeup_server.builder.plan import Plan
from closeup_server.errors import BuildError
from closeup_server.sizing import Sizing

MANIFEST = "closeup.json"
_FORMAT = 1
_BUILDS_KEPT = 4

log = logging.getLogger(__name__)


def build(plan: Plan, sizing: Sizing, out: Path) -> None:
    """Writes `out`, which must be absent, empty, or an earlier build and nothing else."""
    out = out.resolve()
    _check_replaceable(out)
    with _staged(plan, sizing, out.parent) as staged:
        replaced = staged.with_name("replaced")
        if out.exists():
            out.rename(replaced)
        try:
            staged.rename(out)
        finally:
            if replaced.exists() and not out.exists():
                replaced.rename(out)


def cached(plan: Plan, sizing: Sizing) -> Path:
    """The repository for this plan, built only if the cache doesn't hold it."""
    builds = folders.cache() / "builds"
    path = builds / _key(plan, sizing)
    if not _is_whole(path):
        log.info("Building the model repository")
        shutil.rmtree(path, ignore_errors=True)
        with _staged(plan, sizing, builds) as staged:
            try:
                staged.rename(path)
            except OSError:
                # Fine if another process has just finished the same build.
                if not _is_whole(path):
                    raise
    os.utime(path)
    by_last_use = sorted(builds.glob("[!.]*"), key=os.path.getmtime)
    for stale in by_last_use[:-_BUILDS_KEPT]:
        shutil.rmtree(stale, ignore_errors=True)
    return path


@contextmanager
def _staged(plan: Plan, sizing: Sizing, parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".closeup-", dir=parent) as scratch:
        staged = Path(scratch, "repository")
        staged.mkdir()
        repository.write(plan, sizing, staged)
        manifest = {"format": _FORMAT, "device": sizing.device, "files": _sizes(staged)}
        (staged / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        yield staged


def _key(plan: Plan, sizing: Sizing) -> str:
    """Changes with the plan, the machine's size, and any code that shapes a repository."""
    key = hashlib.sha256(f"{plan.digest()} {plan.folds_normalisation} {sizing}".encode())
    for source in (
        folders.PACKAGE,
        folders.RUNTIME,
        folders.MODEL_REPOSITORY,
        folders.DALI_PIPELINES,
    ):
        for path in folders.files_in(source):
            key.update(path.read_bytes())
    return key.hexdigest()[:16]


def _sizes(root: Path) -> dict[str, int]:
    files = (path for path in folders.files_in(root) if path != root / MANIFEST)
    return {path.relative_to(root).as_posix(): path.stat().st_size for path in files}


def _recorded_sizes(root: Path) -> dict[str, int]:
    try:
        return dict(json.loads((root / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def _is_whole(root: Path) -> bool:
    recorded = _recorded_sizes(root)
    return bool(recorded) and recorded == _sizes(root)


def _check_replaceable(out: Path) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise BuildError(f"{out} is a file. Give --out a new or empty folder.")
    if out.is_mount() or out == Path.cwd():
        raise BuildError(f"{out} is in use and can't be replaced. Give --out a folder inside it.")
    recorded = _recorded_sizes(out)
    ours = {*recorded, MANIFEST} if recorded else set()
    for path in out.rglob("*"):
        name = path.relative_to(out).as_posix()
        is_content = path.is_symlink() or not path.is_dir()
        if is_content and name not in ours and "__pycache__" not in name:
            raise BuildError(
                f"{out} holds {name}, which is not Closeup's. Give --out a new or empty folder."
            )
