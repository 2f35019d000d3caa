"""The job that `closeup build` runs."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from closeup import LocalServer
from closeup._jobs import reads
from closeup._jobs.job import optional_path
from closeup._outputs.guard import Outputs, OverwriteError
from closeup._types import FilePath
from closeup_server import extras

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repository:
    """A built model repository. As text, it is the instructions for serving it."""

    path: Path
    model: str
    """The cascade's name."""
    instructions: str

    def __str__(self) -> str:
        return self.instructions


def build_repository(
    out: FilePath,
    *,
    config: FilePath | None = None,
    device: Literal["cpu", "gpu"] = "cpu",
    gpus: Sequence[int] = (),
    shared: bool = False,
    engine_cache: str = "/tmp",
) -> Repository:
    """Writes the Triton model repository for `config`, or the default cascade, to the folder `out`.

    With `shared`, it adds the cascade to a repository that holds other models. `engine_cache` is a
    folder on the server, for TensorRT's engines.
    """
    LocalServer(device=device, gpus=gpus)  # It checks these two.
    extras.require_server()
    from closeup_server import local
    from closeup_server.build.store import MANIFEST
    from closeup_server.config import DEFAULT, load
    from closeup_server.files import folders

    out, file = Path(out), optional_path(config)
    name, outputs = (load(file) if file else DEFAULT).name, Outputs(reads.of_cascade(file))
    for manifest in (out / name / MANIFEST, out / MANIFEST):
        _check_earlier_build(out, manifest, name, outputs)
    instructions = local.build(file, local.Hardware(device, tuple(gpus), engine_cache), out, shared)
    untested = " It is untested on a GPU." if device == "gpu" else ""
    log.info("Wrote a Triton model repository for the %s to %s.%s", device.upper(), out, untested)
    if not folders.suits_triton(out.resolve()):
        log.warning("Triton can load it only under a path of letters, digits and _ . - /")
    return Repository(out, name, instructions)


def _check_earlier_build(out: Path, manifest: Path, name: str, outputs: Outputs) -> None:
    """Refuses to replace an earlier build whose folders hold a file that must be kept."""
    recorded: list[str] = []
    with suppress(OSError, ValueError, LookupError, TypeError):
        recorded = list(json.loads(manifest.read_bytes())["files"])
    built = {out / each for each in recorded}
    for path in filter(outputs.is_read, built):
        raise OverwriteError(f"This build reads {path}, and would replace it. Copy it elsewhere.")
    if f"{name}/1/cascade.json" in recorded:
        models = {out / each.partition("/")[0] for each in recorded}
        for path in {file for model in models for file in model.rglob("*")} - built:
            if "__pycache__" not in path.parts:
                outputs.check(path)
