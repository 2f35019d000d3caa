"""What stands for each part of a plan in its digest."""

from dataclasses import fields, is_dataclass
from pathlib import Path

import pooch

from closeup_server.networks.exports import export
from closeup_server.plan.execution import Photos

# The metadata of a field that counts only once it leaves its default. A cascade that doesn't use a
# newer feature then keeps its digest, and its jobs can be resumed.
IF_USED = {"digest": "if used"}


def content(value: object) -> object:
    if isinstance(value, Path):
        others = [] if value.suffix in (".safetensors", ".py") else export.external_data(value)
        return [pooch.file_hash(file) for file in (value, *others)]
    if isinstance(value, Photos):
        return value.digests
    if is_dataclass(value):
        parts = ((each, getattr(value, each.name)) for each in fields(value) if each.compare)
        return {
            each.name: part
            for each, part in parts
            if not callable(part) and (each.metadata != IF_USED or part != each.default)
        }
    raise TypeError(value)
