"""Finds out whether a detector gets its pixels as it did in training.

The server and the plain loop follow the same configuration, so comparing them can't tell that.
"""

import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

import tomlkit

from closeup import Result
from closeup.accuracy.check import mirror, plain_routes
from closeup.accuracy.check.mirror import Agreement
from closeup.accuracy.check.plain_detector import PlainDetector
from closeup.accuracy.check.report import Row
from closeup_runtime.tensors import Array
from closeup_server.config import BoxesConfig
from closeup_server.networks.detectors.family import Family
from closeup_server.plan import feeding
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan

MOST_PHOTOS = 12
_PHOTOS_FOR_EVERY_CANDIDATE = 4
# Rightly fed detectors reach about 0.75, and boxes at random mostly stay below 0.15.
_LEAST_SHARE = 0.3
# With fewer, a low share may be chance.
_ENOUGH_OBJECTS = 16
# On fewer, a wrong candidate may get lucky.
_ENOUGH_PHOTOS = 8

# As closeup.toml has them.
Keys = dict[str, Any]

# The std that leaves pixels at 0-255.
_BYTES = 0.00392157
# Mean and std, for RGB.
_NORMALISATIONS = (
    (0, 1),
    (0, _BYTES),
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    (0.5, 0.5),
    # Caffe's, which many SSDs and face detectors keep.
    ([0.4824, 0.4588, 0.4078], _BYTES),
)


@dataclass
class Candidate:
    """One preprocessing for a detector, and how it has done so far."""

    keys: Keys
    family: Family
    agreement: Agreement = field(default_factory=Agreement)

    @property
    def score(self) -> float:
        return self.agreement.evidence if self.agreement.is_convincing else 0

    def beats(self, other: "Candidate") -> bool:
        """Whether it leads by more than chance usually gives."""
        return self.score > 1.05 * other.agreement.evidence + 0.5

    def beats_by_far(self, other: "Candidate") -> bool:
        return self.score > 1.3 * other.agreement.evidence + 1.5


class PreprocessingSearch:
    """Tries the `choices`, or the usual normalisations, against a detector's configured one."""

    def __init__(self, plan: DetectorPlan, choices: list[Keys] | None = None) -> None:
        lowest = max(plan.min_score, mirror.LOWEST_SCORE)
        every_class = replace(
            plan, class_ids=None, class_min_scores={}, min_score=lowest, drops_doubles=False
        )
        self._detector, self.photos = PlainDetector(every_class), 0
        self.configured = Candidate({}, plan.source.family)
        by_family = {plan.source.family: self.configured}
        for keys in choices or _usual_choices(plan):
            family = feeding.with_keys(BoxesConfig(**keys), plan.source)
            by_family.setdefault(family, Candidate(keys, family))
        self._candidates = list(by_family.values())
        self._known = next(
            (y for x, y in by_family.items() if x.normalisation == plan.source.trained_with), None
        )

    @property
    def best(self) -> Candidate:
        # A briefly trained network may find more if it is fed wrongly.
        if self._known and self._known.agreement.is_convincing:
            return self._known
        return max(self._candidates, key=lambda each: each.score)

    def add(self, rgb: Array) -> None:
        if self.photos == MOST_PHOTOS:
            return
        self.photos += 1
        inputs: dict[str, list[Array]] = {}
        for each in self._candidates:
            detector, fit = self._detector.fed_as(each.family), each.family.letterbox.fit
            inputs[fit] = inputs.get(fit) or [detector.letterbox(x) for x in (rgb, rgb[:, ::-1])]
            each.agreement += mirror.agreement(detector, inputs[fit], (len(rgb), rgb.shape[1]))
        # Those that are far behind drop out, which saves most of the time.
        least = self.best.score / 2 - 0.5 if self.photos >= _PHOTOS_FOR_EVERY_CANDIDATE else 0
        self._candidates = [
            x
            for x in self._candidates
            if x in (self.configured, self._known) or x.agreement.confidence >= least
        ]

    def row(self) -> Row:
        own, is_beaten = self.configured.agreement, self._is_beaten()
        passes = not (is_beaten or self._is_random())
        found = max(own.found, self.best.agreement.found) if is_beaten else own.found
        if passes and own.share < _LEAST_SHARE:
            found = 0  # Too few to tell.
        difference = f"{own.share:.0%} agree" + ", more if fed otherwise" * is_beaten
        return Row(found, difference, f"{_LEAST_SHARE:.0%}", passes)

    def advice(self, table: str) -> str | None:
        seen = f"Between the photos and their mirror images, {self.configured.agreement}."
        if self.best.beats(self.configured):
            verdict = "may be fed wrongly" if self.row().passes else "is fed wrongly"
            keys = textwrap.indent(tomlkit.dumps(self.best.keys), "  ").rstrip()
            return f"[{table}] {verdict}. {seen} With these keys, {self.best.agreement}:\n{keys}"
        if not self._is_random():
            return None
        return (
            f"[{table}] finds boxes at random. {seen} None of the usual values of mean, std and "
            "color_order does better, so compare those, size, and family or decoder with training."
        )

    def _is_beaten(self) -> bool:
        own = self.configured
        if own.agreement.found >= _ENOUGH_OBJECTS and own.agreement.share < _LEAST_SHARE:
            return self.best.beats(own)
        return self.photos >= _ENOUGH_PHOTOS and self.best.beats_by_far(own)

    def _is_random(self) -> bool:
        # A detector of letters may rightly find nothing in a mirror image, which is not random.
        own = self.configured.agreement
        return own.possible >= _ENOUGH_OBJECTS and own.twins < _LEAST_SHARE * own.possible


class MirrorTest:
    """Runs that search for a cascade's main detector, and for each of its parts."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._main = plan.detector and PreprocessingSearch(plan.detector)
        self._parts = {name: PreprocessingSearch(x.detector) for name, x in plan.parts.items()}

    def add(self, rgb: Array, result: Result) -> None:
        if self._main:
            self._main.add(rgb)
        for name, search in self._parts.items():
            if seen := next((each for each in result.objects if name in each.parts), None):
                x1, y1, x2, y2 = plain_routes.edges(self._plan.parts[name].route, rgb, seen.box)
                search.add(rgb[y1:y2, x1:x2])

    def rows(self) -> dict[str, Row]:
        main = {"mirror test": self._main.row()} if self._main else {}
        return main | {f"{name}: mirror test": each.row() for name, each in self._parts.items()}

    def advice(self) -> list[str]:
        tables = {"detector": self._main} | {f"parts.{x}": y for x, y in self._parts.items()}
        return [text for table, each in tables.items() if each and (text := each.advice(table))]


def _usual_choices(plan: DetectorPlan) -> list[Keys]:
    # The catalogue's DETR is slow, and how it is fed is known.
    if plan.source.weights.suffix == ".safetensors":
        return []
    if plan.source.takes_bytes:
        return [{"color_order": "rgb"}, {"color_order": "bgr"}]
    return [
        {"color_order": order, "mean": _in_order(mean, order), "std": _in_order(std, order)}
        for mean, std in _NORMALISATIONS
        for order in ("rgb", "bgr")
    ]


def _in_order(values: object, order: str) -> object:
    return values[::-1] if isinstance(values, list) and order == "bgr" else values
