"""Whether each detector is fed as it was trained. The two sides of a comparison can't tell that."""

import textwrap

import tomlkit

from closeup import Result
from closeup_cli.check import plain_routes
from closeup_cli.check.feedings import Feedings
from closeup_cli.check.tallies import Row
from closeup_runtime.tensors import Array
from closeup_server.plan.cascade_plan import Plan

# Rightly fed detectors reach about 0.75, and boxes at random mostly stay below 0.15.
_LEAST_SHARE = 0.3
# With fewer, a low share may be chance.
_ENOUGH_OBJECTS = 16
# On fewer, a wrong way may get lucky.
_ENOUGH_PHOTOS = 8


class FeedingCheck:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._main = plan.detector and Feedings(plan.detector)
        self._parts = {name: Feedings(each.detector) for name, each in plan.parts.items()}

    def add(self, rgb: Array, result: Result) -> None:
        if self._main:
            self._main.add(rgb)
        for name, feedings in self._parts.items():
            if seen := next((each for each in result.objects if name in each.parts), None):
                x1, y1, x2, y2 = plain_routes.edges(self._plan.parts[name].route, rgb, seen.box)
                feedings.add(rgb[y1:y2, x1:x2])

    def rows(self) -> dict[str, Row]:
        main = {"mirror test": _row(self._main)} if self._main else {}
        return main | {f"{name}: mirror test": _row(each) for name, each in self._parts.items()}

    def advice(self) -> list[str]:
        tables = {"detector": self._main} | {f"parts.{x}": y for x, y in self._parts.items()}
        return [text for table, each in tables.items() if each and (text := _advice(table, each))]


def _row(feedings: Feedings) -> Row:
    own, is_beaten = feedings.configured.agreement, _is_beaten(feedings)
    passes = not (is_beaten or _is_random(feedings))
    found = max(own.found, feedings.best.agreement.found) if is_beaten else own.found
    if passes and own.share < _LEAST_SHARE:
        found = 0  # Too few to tell.
    difference = f"{own.share:.0%} agree" + ", more if fed otherwise" * is_beaten
    return Row(found, difference, f"{_LEAST_SHARE:.0%}", passes)


def _is_beaten(feedings: Feedings) -> bool:
    own = feedings.configured
    if own.agreement.found >= _ENOUGH_OBJECTS and own.agreement.share < _LEAST_SHARE:
        return feedings.best.beats(own)
    return feedings.photos >= _ENOUGH_PHOTOS and feedings.best.beats_by_far(own)


def _is_random(feedings: Feedings) -> bool:
    """A detector of letters may rightly find nothing in a mirror image, which is not random."""
    own = feedings.configured.agreement
    return own.possible >= _ENOUGH_OBJECTS and own.twins < _LEAST_SHARE * own.possible


def _advice(table: str, feedings: Feedings) -> str | None:
    own, best = feedings.configured, feedings.best
    seen = f"Between the photos and their mirror images, {own.agreement}."
    if best.beats(own):
        verdict = "is fed wrongly" if not _row(feedings).passes else "may be fed wrongly"
        keys = textwrap.indent(tomlkit.dumps(best.keys), "  ").rstrip()
        return f"[{table}] {verdict}. {seen} With these keys, {best.agreement}:\n{keys}"
    if _is_random(feedings):
        return (
            f"[{table}] finds boxes at random. {seen} None of the usual values of mean, std and "
            "color_order does better, so compare those, size, and family or decoder with training."
        )
    return None
