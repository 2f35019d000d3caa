"""Between a document's entries and dataclasses, keeping the keys that a newer server adds."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from typing import Any, TypeVar

Record = TypeVar("Record")


def read(kind: type[Record], entry: Mapping[str, Any], **converted: Any) -> Record:
    known = kind.__dataclass_fields__  # type: ignore[attr-defined]
    record = kind(**{**{key: entry[key] for key in known if key in entry}, **converted})
    if unknown := {key: value for key, value in entry.items() if key not in known}:
        object.__setattr__(record, "_unknown", unknown)
    return record


def write(record: Any, **converted: Any) -> dict[str, Any]:
    """A dataclass as an entry, which shares nothing that can change with it."""
    names = (each.name for each in fields(record))
    entry = {x: converted[x] if x in converted else deepcopy(getattr(record, x)) for x in names}
    return {**entry, **deepcopy(getattr(record, "_unknown", {}))}
