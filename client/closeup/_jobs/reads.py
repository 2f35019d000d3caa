"""Lists the files that a run reads, so that `Outputs` keeps its outputs off them."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from closeup import Client, CloseupError, LocalServer
from closeup._jobs.servers import Server
from closeup._outputs.guard import Outputs, origin_in
from closeup._types import FilePath
from closeup_server.files import photo_files
from closeup_server.files.text import read_text

PATH_KEYS = ("model", "labels", "decoder", "examples", "calibration")
HUB_PREFIX = re.compile(r"(?i)(?:hf|timm):\s*")

_FILES_OF_A_CHECKPOINT = (
    "*config.json",
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "*.safetensors",
)


def of_server(server: Server) -> Iterator[Path]:
    """A client's certificates, and the files of the cascade if it is served locally."""
    options = server._settings if isinstance(server, Client) else server.client_options
    yield from (Path(each) for key, each in options.items() if key.endswith("_file") and each)
    if isinstance(local := getattr(server, "_local_server", server), LocalServer):
        yield from of_cascade(local.config, local.examples, local.detector)


def of_cascade(
    config: FilePath | None, examples: FilePath | None = None, detector: FilePath | None = None
) -> Iterator[Path]:
    """A closeup.toml, and the models, labels, examples and calibration photos that it names."""
    given = {"model": detector, "examples": examples}
    yield from _of_table({key: str(each) for key, each in given.items() if each}, Path())
    if config:
        yield (config := Path(config))
        # Whoever loads it says what is wrong with it. A pipe can be read only once.
        with suppress(CloseupError, tomllib.TOMLDecodeError):
            tables = tomllib.loads(read_text(config)) if config.is_file() else {}
            yield from _of_table(tables, config.parent)


def photos_apart_from(outputs: Sequence[Path], paths: Sequence[Path]) -> list[Path]:
    """The photos below `paths`, without the pictures that the last run left at `outputs`."""
    earlier = Outputs(each for each in outputs if origin_in(each) is not None)
    return [x for x in photo_files.find_photos(paths) if x in paths or not earlier.is_read(x)]


def _of_table(table: dict[str, Any], folder: Path) -> Iterator[Path]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _of_table(value, folder)
        elif key in PATH_KEYS and isinstance(value, str):
            prefix = found[0] if (found := HUB_PREFIX.match(value)) else ""
            with suppress(OSError, ValueError, RuntimeError):
                yield from _of_key(key, folder / Path(value.removeprefix(prefix)).expanduser())


def _of_key(key: str, path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        if key == "model" and path.is_file():
            with suppress(ImportError, CloseupError):
                from closeup_server.networks.exports import export

                yield from export.external_data(path)
    elif key == "model":
        yield from (file for each in _FILES_OF_A_CHECKPOINT for file in path.glob(each))
    else:
        # Crops that a search of the whole folder passes over count in a class's own folder.
        kinds = photo_files.walk(path)
        yield from (file for file, kind in kinds.items() if kind in ("photo", "ours"))
