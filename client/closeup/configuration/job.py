"""The job that `closeup init` runs."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from closeup import CloseupError
from closeup._jobs.job import path_list
from closeup._progress import OnProgress, ignore
from closeup._types import FilePath
from closeup_server import extras
from closeup_server.files.photo_files import find_photos


@dataclass(frozen=True)
class WrittenConfig:
    """A new closeup.toml. As text, it is the last line of `closeup init`."""

    path: Path
    open_keys: list[str]
    """The keys that the files don't settle, such as "detector.labels". Each is marked FILL IN."""

    def __str__(self) -> str:
        count = len(self.open_keys)
        todo = f" The files leave {count} settings open: look for FILL IN." if count else ""
        return f"Wrote {self.path}.{todo} Then run `closeup check PHOTOS --config {self.path}`."


def write_config(
    detector: FilePath,
    classifiers: FilePath | Sequence[FilePath] = (),
    *,
    out: FilePath = "closeup.toml",
    photos: FilePath | Iterable[FilePath] | None = None,
    on_progress: OnProgress = ignore,
) -> WrittenConfig:
    """Writes a closeup.toml for these ONNX files or catalogue names. It replaces no file.

    The `detector` may be "none". On `photos` of its classes, it finds out how that must be fed.
    """
    if isinstance(classifiers, str | os.PathLike):
        classifiers = [classifiers]
    extras.require_server()
    from closeup.configuration import classifier_table, commented, detector_table

    if os.path.lexists(out := Path(out)):
        raise CloseupError(f"{out} exists already. Remove it, or give --out another name.")
    if str(detector).lower() == "none" and not classifiers:
        raise CloseupError("Without a detector, give at least one classifier.")
    found = find_photos(path_list(photos)) if photos else []
    tables = {"detector": detector_table.make(str(detector), out.parent, found, on_progress)}
    for model in classifiers:
        name = _table_name(Path(model), tables)
        tables[name] = classifier_table.make(str(model), name, out.parent)
    text = commented.document(tables)
    out.parent.mkdir(parents=True, exist_ok=True)
    # The name may have been taken while the networks were tried.
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    return WrittenConfig(
        out, [f"{x}.{key}" for x, each in tables.items() for key in each.open_keys]
    )


def _table_name(path: Path, taken: Collection[str]) -> str:
    letters = unicodedata.normalize("NFKD", path.stem).encode("ascii", "ignore").decode().lower()
    stem = re.sub(r"[^a-z0-9]+", "_", letters).strip("_")[:60] or "classifier"
    names = [stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2))]
    return next(name for each in names if (name := f"classifiers.{each}") not in taken)
