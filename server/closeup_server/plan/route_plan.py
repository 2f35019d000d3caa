"""Settles which objects a classifier or a part sees, and which part of each."""

from closeup_runtime.settings import Route
from closeup_server.config import ClassifierConfig
from closeup_server.errors import ConfigError
from closeup_server.networks import labels
from closeup_server.plan.detector_plan import DetectorPlan


def make(table: str, config: ClassifierConfig, detector: DetectorPlan) -> Route:
    class_ids = labels.selection(config.classes, detector.labels, f"{table}.classes")
    for class_id in class_ids or []:
        if detector.class_ids is not None and class_id not in detector.class_ids:
            name = detector.labels[class_id]
            raise ConfigError(f"{table}.classes has {name!r}, which detector.classes leaves out.")
    return Route(class_ids, list(config.region), config.margin, config.min_size)
