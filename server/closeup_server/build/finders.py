"""A cascade's detectors, the main one and the parts': their graphs, and their settings."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from closeup_runtime.settings import Detector, Part, Selection, Stage, Tiling
from closeup_server.build import served_graphs
from closeup_server.graphs.graph import Network
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan


class Chain(NamedTuple):
    """From one detector's input to its rows."""

    stage: str  # Empty for the main detector.
    plan: DetectorPlan
    graphs: list[Network]


def chains(plan: Plan, quantised: Mapping[str, Network]) -> Iterator[Chain]:
    """`quantised` has the networks that stand in for their files', by stage."""
    folds, slots = plan.folds_normalisation, plan.limits.objects
    for stage, each in plan.detectors.items():
        first, *rest = served_graphs.detector(each, folds, slots, quantised.get(stage), plan.layout)
        first = served_graphs.in_its_type(first, each.execution, plan.layout)
        yield Chain(stage, each, [first, *rest])


def settings(
    plan: Plan, built: list[Chain], stages: Mapping[str, Stage | None]
) -> tuple[Detector, dict[str, Part]]:
    """`stages` has that of each part, and for the main detector, that of its tiles."""
    detector, parts = Detector(None, [], None, 0, {}, takes_the_photo=True), {}
    for name, own, (first, *_) in built:
        stage = stages[name]
        if name and stage:
            route, most = plan.parts[name].route, plan.parts[name].max_objects
            selection = Selection(
                own.min_score, own.class_min_scores, own.class_ids, most, own.drops_doubles
            )
            parts[name] = Part(
                route, stage, own.labels, selection, own.reader, own.source.family.needs_room
            )
            continue
        detector = Detector(
            own.fitting(first.size_step),
            own.labels,
            own.class_ids,
            own.min_score,
            own.class_min_scores,
            own.reader,
            Tiling(plan.tiles, stage, own.across_classes) if plan.tiles and stage else None,
            plan.takes_the_photo,
            own.drops_doubles,
            own.source.family.needs_room,
        )
    return detector, parts
