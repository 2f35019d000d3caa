"""A flag for each request parameter that can hold for many photos."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from closeup import PARAMETERS
from closeup_cli.values import count

_KINDS: dict[str, dict[str, Any]] = {
    "threshold": {"type": float, "metavar": "X"},
    "count": {"type": count, "metavar": "N"},
    "labels": {"action": "append", "metavar": "LABEL"},
    "classifiers": {"action": "append", "metavar": "NAME"},
    "switch": {"action": BooleanOptionalAction},
}
_PARAMETERS = [each for each in PARAMETERS if each.kind in _KINDS]


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what to report; by default, as configured")
    for each in _PARAMETERS:
        options = _KINDS[each.kind]
        meaning = each.meaning + "; may be repeated" * (options.get("action") == "append")
        meaning += "; none runs only the detector" * (each.kind == "classifiers")
        group.add_argument(f"--{each.name.replace('_', '-')}", help=meaning, **options)


def given(args: Namespace) -> dict[str, Any]:
    return {each.name: getattr(args, each.name) for each in _PARAMETERS}
