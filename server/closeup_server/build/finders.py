"""A cascade's detectors, the main one and the parts': their graphs, and their settings."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from closeup_runtime.models import Models, Role
from closeup_runtime.settings import Detector, Part, Selection, Stage, Tiling
from closeup_server.build import served_graphs
from closeup_server.graphs.graph import Network
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.sizing import MOST_WINDOWS, Workers


class Chain(NamedTuple):
    """From one detector's input to its rows."""

    stage: str  # Empty for the main detector.
    plan: DetectorPlan
    graphs: list[Network]


def chains(plan: Plan, quantised: Mapping[str, Network]) -> Iterator[Chain]:
    """`quantised` has the networks that stand in for their files', by stage."""
    for stage, each in plan.detectors.items():
        folds, slots = plan.folds_normalisation, plan.limits.objects
        yield Chain(stage, each, served_graphs.detector(each, folds, slots, quantised.get(stage)))


def settings(
    plan: Plan, built: list[Chain], models: Models, workers: Workers
) -> tuple[Detector, dict[str, Part]]:
    detector, parts = Detector(None, [], None, 0, {}, takes_the_photo=True), {}
    for chain in built:
        name, own, (first, *_) = chain
        if name:
            route, most = plan.parts[name].route, plan.parts[name].max_objects
            stage = _stage(models.name(Role.STAGE, name), chain, workers)
            selection = Selection(own.min_score, own.class_min_scores, own.class_ids, most)
            parts[name] = Part(route, stage, own.labels, selection, own.points)
            continue
        tiling = None
        if plan.tiles:
            stage = _stage(models.name(Role.TILES), chain, workers)
            tiling = Tiling(plan.tiles, stage, own.across_classes)
        detector = Detector(
            own.fitting(first.size_step),
            own.labels,
            own.class_ids,
            own.min_score,
            own.class_min_scores,
            own.points,
            tiling,
            plan.takes_the_photo,
        )
    return detector, parts


def _stage(ensemble: str, chain: Chain, workers: Workers) -> Stage:
    takes_many = chain.graphs[0].batches and not chain.plan.source.family.letterbox.antialias
    most_windows = min(workers.max_batch_size, MOST_WINDOWS) if takes_many else 1
    return Stage(ensemble, chain.plan.fitting(None), most_windows, workers.instances)
