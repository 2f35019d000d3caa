"""A query's parameters, as keywords for the SDK. The server judges their values."""

import re
from typing import Any

from starlette.datastructures import QueryParams

from closeup.web.refusals import RefusalError
from closeup_runtime.contract.errors import quoted, suggestion
from closeup_runtime.contract.parameters import FOR_A_PHOTO

_KINDS = {each.name: each.kind for each in FOR_A_PHOTO}
# Triton keeps names that start with triton_ for itself.
_FOR_A_CLASSIFIER = re.compile(r"(?!triton_).+\..+")


def parameters(query: QueryParams) -> dict[str, Any]:
    given: dict[str, list[str]] = {}
    for name, value in query.multi_items():
        if name not in _KINDS and not _FOR_A_CLASSIFIER.fullmatch(name):
            message = f"there is no parameter {quoted(name)}; {suggestion(name, _KINDS)}"
            raise RefusalError(400, "parameter_unknown", message)
        if name in given and _KINDS.get(name) not in ("labels", "classifiers"):
            raise RefusalError(400, "parameter_invalid", f"{quoted(name)} is given twice")
        given.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in given.items()}
