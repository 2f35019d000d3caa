"""Settles one [parts.NAME]: a second detector, and the objects that it looks at."""

from dataclasses import dataclass
from pathlib import Path

from closeup_runtime.settings import Route
from closeup_server.config import PartConfig
from closeup_server.plan import detector_plan, route_plan
from closeup_server.plan.detector_plan import DetectorPlan


@dataclass(frozen=True)
class PartPlan:
    detector: DetectorPlan
    route: Route
    max_objects: int  # On one object.


def make(
    table: str, config: PartConfig, main: DetectorPlan | None, folder: Path, most_objects: int
) -> PartPlan:
    route = route_plan.for_part(table, config, main)
    detector = detector_plan.make(table, config, folder, allow_fallback=False, trims_padding=False)
    return PartPlan(detector, route, min(config.max_objects or most_objects, most_objects))
