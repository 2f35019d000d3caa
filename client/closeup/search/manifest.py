"""An index's index.json: its format, and the cascade that fills it."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from closeup import Cascade, Client, CloseupError, LocalServer
from closeup._entries import read
from closeup._jobs.reads import HUB_PREFIX
from closeup._jobs.servers import Server
from closeup._outputs import destinations
from closeup._outputs.guard import replacing
from closeup.search.records import locate

FILE_NAME = "index.json"
FORMAT = 1

# The arguments of `LocalServer` that describe a cascade. The first four may name files.
_FILES = ("config", "detector", "features", "examples")
_CASCADE = (*_FILES, "find", "tiles", "names", "classes")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What all entries of an index have in common."""

    network: str
    """The digest of the classifier that gave the features."""
    features: int
    """How many each entry has."""
    labels: list[str]
    """By class id."""
    build: str
    parameters: dict[str, Any] = field(default_factory=dict)
    cascade: dict[str, Any] = field(default_factory=dict)
    """`LocalServer`'s arguments, with paths from the index's folder; or a `url` and a `model`."""
    homes: list[str] = field(default_factory=list)
    """The real paths at which the index has been brought up to date, the latest first."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            document = json.loads((folder / FILE_NAME).read_bytes())
            if document["format"] != FORMAT:
                raise CloseupError(
                    f"The index {folder} has the format {document['format']!r}, and this version "
                    f"of Closeup reads {FORMAT}. Upgrade Closeup."
                )
            return read(cls, document)
        except (FileNotFoundError, NotADirectoryError):
            raise CloseupError(
                f"There is no index in {folder}. `closeup index` makes one."
            ) from None
        except (ValueError, LookupError, TypeError):
            raise CloseupError(f"{folder / FILE_NAME} is damaged, or not Closeup's.") from None

    def write(self, folder: Path) -> None:
        with (
            destinations.writing(folder),
            replacing(folder / FILE_NAME) as new,
            new.open("w") as file,
        ):
            print(json.dumps({"format": FORMAT, **asdict(self)}, indent=2), file=file, flush=True)
            os.fsync(file.fileno())

    def homes_at(self, folder: Path) -> list[str]:
        """For `locate`, now that the index is in `folder`."""
        return list(dict.fromkeys([os.path.realpath(folder), *self.homes]))

    def cascade_at(self, folder: Path) -> dict[str, Any]:
        """The recorded cascade, with the absolute paths that its files have now."""
        return _with_paths(self.cascade, partial(locate, self.homes_at(folder)))

    def at(self, folder: Path, cascade: dict[str, Any]) -> Self:
        """For an index in `folder`, with a cascade as `cascade_of` gives it."""
        homes = self.homes_at(folder)
        relative = _with_paths(cascade, lambda x: f".{os.sep}{os.path.relpath(x, homes[0])}")
        return replace(self, cascade=relative, homes=homes)

    def server(self, folder: Path, given: Server | None) -> Server:
        """The server to use. What a `LocalServer` leaves open is taken from the record."""
        if isinstance(given, Client):
            return given
        given, recorded = given or LocalServer(), self.cascade_at(folder)
        own = cascade_of(given)
        if "url" in recorded:
            if not own:
                return Client(recorded["url"], model=recorded["model"], **given.client_options)
            recorded = {}
        if "config" in own or "detector" in own:
            recorded = {x: y for x, y in recorded.items() if x not in ("config", "detector")}
        return replace(given, **{"features": True, "classes": None, **recorded, **own})

    def classifier_in(self, cascade: Cascade, folder: Path) -> str:
        """The name of the classifier whose features can be compared with the index's."""
        for name, each in cascade.classifiers.items():
            if each.network == self.network:
                return name
        raise CloseupError(
            f"This cascade doesn't give the features that {folder} holds, and those of two "
            "networks can't be compared. Use the cascade that made it, or make another index."
        )


def cascade_of(server: Server) -> dict[str, Any]:
    """What is recorded of a server. It holds no headers, since those are secrets."""
    local = getattr(server, "_local_server", server)
    if not isinstance(local, LocalServer):
        assert isinstance(server, Client)
        return {"url": server.url, "model": server._model}
    given = {key: value for key in _CASCADE if (value := getattr(local, key))}
    if not (local.examples or local.names):
        given.pop("classes", None)
    lists = {key: list(given[key]) for key in ("find", "names", "classes") if key in given}
    return given | lists | {key: _absolute(key, given[key]) for key in _FILES if key in given}


def _with_paths(cascade: dict[str, Any], convert: Callable[[str], str]) -> dict[str, Any]:
    def converted(value: object) -> object:
        prefix, path = _split(value)
        is_a_path = Path(path).is_absolute() or path.startswith(f".{os.sep}")
        return prefix + convert(path) if is_a_path else value

    return {key: converted(x) if key in _FILES else x for key, x in cascade.items()}


def _absolute(key: str, value: object) -> object:
    prefix, path = _split(value)
    # A bare word is a name from the catalogue, even if a folder is called so too.
    is_a_name = key in ("detector", "features") and not prefix and not os.path.isfile(path)  # noqa: PTH113
    if is_a_name or not os.path.exists(path):  # noqa: PTH110
        return value if isinstance(value, bool) else str(value)
    # A linked closeup.toml reads its paths from the link's folder.
    folder, name = os.path.split(os.path.abspath(path))  # noqa: PTH100
    return prefix + str(Path(os.path.realpath(folder), name))


def _split(value: object) -> tuple[str, str]:
    """A model's "hf:" or "timm:", if it has one, and the rest."""
    text = str(value)
    prefix = found[0] if (found := HUB_PREFIX.match(text)) else ""
    return prefix, text.removeprefix(prefix)
