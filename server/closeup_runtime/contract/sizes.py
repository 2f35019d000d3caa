"""How long a parameter's text may be. A longer one is refused before it is parsed."""

from closeup_runtime.contract.errors import RequestError
from closeup_runtime.contract.parameters import Kind
from closeup_runtime.settings import Settings

_FOR_ONE_VALUE = 100
_FOR_A_LIST = 1 << 16
# For each name that the cascade has, or each box that it allows, where that gives more.
_FOR_AN_ITEM = 256
_FOR_ALL = 1 << 20


def for_a_parameter(kind: Kind, settings: Settings) -> int:
    items = {
        "labels": len(settings.detector.labels),
        "classifiers": len(settings.classifiers) + len(settings.parts),
        "boxes": settings.limits.objects,
    }
    return max(_FOR_A_LIST, _FOR_AN_ITEM * items[kind]) if kind in items else _FOR_ONE_VALUE


def for_all_parameters(settings: Settings) -> int:
    """As one JSON object, with their names, and with those that only Triton reads."""
    longest = max(for_a_parameter("labels", settings), for_a_parameter("boxes", settings))
    return max(_FOR_ALL, 2 * longest)


def check(what: str, characters: int, most: int, code: str = "parameter_invalid") -> None:
    if characters > most:
        raise RequestError(code, f"{what} has {characters:,} characters, and the limit is {most:,}")
