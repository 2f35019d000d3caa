"""Reads what a request asks for: its parameters, and the type of its answer."""

import re
from collections.abc import Iterable
from typing import Any

from starlette.datastructures import QueryParams

from closeup.web.refusals import RefusalError
from closeup_runtime.contract.errors import quoted, suggestion
from closeup_runtime.contract.parameters import FOR_A_PHOTO

_HOW_TO_DRAW = "for the photo with its boxes, send it to /predict with Accept: image/jpeg"
_KINDS = {each.name: each.kind for each in FOR_A_PHOTO}
# Triton keeps names that start with triton_ for itself.
_FOR_A_CLASSIFIER = re.compile(r"(?!triton_).+\..+")
_QUALITY = re.compile(r";q=(\d?\.?\d+)")


def parameters(query: QueryParams) -> dict[str, Any]:
    """The query of /predict, as keywords for the SDK. The server judges their values."""
    given: dict[str, list[str]] = {}
    for name, value in query.multi_items():
        if name not in _KINDS and not _FOR_A_CLASSIFIER.fullmatch(name):
            raise _unknown(name, _KINDS)
        if name in given and _KINDS.get(name) not in ("labels", "classifiers"):
            raise RefusalError(400, "parameter_invalid", f"{quoted(name)} is given twice")
        given.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in given.items()}


def wants_full_size(query: QueryParams) -> bool:
    """Reads the query of /preview."""
    for name in query.keys() - {"full_size"}:
        raise _unknown(name, ["full_size"])
    if (value := query.get("full_size", "false").lower()) not in ("true", "false", "1", "0"):
        message = f"full_size must be true or false, not {quoted(value)}"
        raise RefusalError(400, "parameter_invalid", message)
    return value in ("true", "1")


def prefers_jpeg(accept: str) -> bool:
    """Whether an Accept header ranks JPEG above JSON."""
    qualities = {
        each.partition(";")[0]: float(found[1]) if (found := _QUALITY.search(each)) else 1
        for each in "".join(accept.lower().split()).split(",")
    }

    def rank(*ranges: str) -> tuple[float, int]:
        """The quality of the narrowest range that is named, and then its narrowness."""
        named = (x for x in (*ranges, "*/*") if x in qualities)
        return next(((qualities[x], -x.count("*")) for x in named), (0, 0))

    jpeg, json = rank("image/jpeg", "image/*"), rank("application/json", "application/*")
    # Java's default header names HTML and JPEG, and its callers expect JSON.
    return jpeg > json and jpeg[0] > 0 and "text/html" not in qualities


def _unknown(name: str, names: Iterable[str]) -> RefusalError:
    hint = _HOW_TO_DRAW if name == "draw" else suggestion(name, names)
    return RefusalError(400, "parameter_unknown", f"there is no parameter {quoted(name)}; {hint}")
