"""The file that a `model` key names, when that is not a name in the catalogue."""

from collections.abc import Iterable
from pathlib import Path

from closeup_runtime.contract.errors import suggestion
from closeup_server.errors import ConfigError
from closeup_server.files import folders


def find(table: str, model: str, folder: Path, catalogue: Iterable[str]) -> Path:
    path = folder / folders.typed(model)
    if path.is_file():
        return path
    if path.is_dir():
        raise ConfigError(f"{table}.model: {path} is a folder. Give the path of an ONNX file.")
    if path.suffix:
        raise ConfigError(f"{table}.model: there is no file {path}.")
    raise ConfigError(
        f"{table}.model: {model!r} is not in the catalogue; {suggestion(model, catalogue)}"
    )
