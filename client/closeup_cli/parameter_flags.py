"""A flag for each request parameter that can hold for many photos."""

from argparse import ArgumentParser, Namespace
from typing import Any

from closeup_cli.values import count
from closeup_runtime.contract.parameters import FOR_A_PHOTO, Kind

_KINDS: dict[Kind, dict[str, Any]] = {
    "threshold": {"type": float, "metavar": "X"},
    "count": {"type": count, "metavar": "N"},
    "labels": {"action": "append", "metavar": "LABEL"},
    "classifiers": {"action": "append", "metavar": "NAME"},
}
_PARAMETERS = [each for each in FOR_A_PHOTO if each.kind in _KINDS]


def add(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what to report; by default, as configured")
    for each in _PARAMETERS:
        options = _KINDS[each.kind]
        meaning = each.meaning + "; may be repeated" * ("action" in options)
        group.add_argument(f"--{each.name.replace('_', '-')}", help=meaning, **options)


def given(args: Namespace) -> dict[str, Any]:
    values = {each.name: getattr(args, each.name) for each in _PARAMETERS}
    return {name: value for name, value in values.items() if value is not None}
