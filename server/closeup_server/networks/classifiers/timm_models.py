"""Any timm model by name, exported once into the cache."""

import hashlib
import importlib.util
import json
import logging
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pooch

from closeup_server.errors import BuildError
from closeup_server.files import folders
from closeup_server.graphs.graph import Size
from closeup_server.networks.classifiers import onnx_file
from closeup_server.networks.classifiers.source import Source, Training
from closeup_server.networks.exports import export

PREFIX = "timm:"
_LOCAL = "local-dir:"
_EXPORTER = Path(__file__).with_name("timm_exporter.py")

log = logging.getLogger(__name__)


def describe(table: str, name: str, base: Path, size_hw: Size | None, features: bool) -> Source:
    """A `local-dir:` is relative to `base`."""
    digests = []
    if name.startswith(_LOCAL):
        local = (base / folders.typed(name.removeprefix(_LOCAL))).resolve()
        # Training again changes these files, but not their names.
        digests = [pooch.file_hash(each) for each in sorted(local.glob("*")) if each.is_file()]
        name = f"{_LOCAL}{local}"
    request = json.dumps({"name": name, "size_hw": size_hw, "features": features})
    key = hashlib.sha256(f"{request} {digests}".encode() + _EXPORTER.read_bytes())
    folder = folders.cache() / "timm" / key.hexdigest()[:16]
    if not folder.is_dir():
        _export(table, name, request, folder)
    file, said = export.read(folder / "model.onnx"), json.loads((folder / "said.json").read_bytes())
    source = onnx_file.describe(table, file, file.size_for(table, size_hw), None)
    return replace(source, training=Training(color_order="rgb", **said))


def _export(table: str, name: str, request: str, folder: Path) -> None:
    if not all(map(importlib.util.find_spec, ("timm", "onnxscript"))):
        raise BuildError(
            f"{table}.model is a timm model, which needs the [timm] extra. "
            'Run `pip install ".[timm]"` in the Closeup folder; it installs PyTorch.'
        )
    log.info("Exporting %s from timm", name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        staged = Path(scratch, "export")
        staged.mkdir()
        # Another process, so that PyTorch's memory is free again before the server starts.
        ended = subprocess.run(
            [sys.executable, "-P", _EXPORTER, request, staged],
            capture_output=True,
            text=True,
            check=False,
        )
        if ended.returncode:
            cause = ended.stderr.strip().rpartition("\n")[2] or f"status {ended.returncode}"
            raise BuildError(f"{table}.model: timm can't export {name!r}: {cause}")
        # It fails only if another build has just put the same export there.
        with suppress(OSError):
            staged.rename(folder)
