"""A configuration with nothing left open: files on disk, labels read, defaults filled in."""

import hashlib
import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import get_args

from closeup_runtime.settings import Limits
from closeup_server.config import Config, Layout
from closeup_server.config.default import classifiers_for
from closeup_server.errors import ConfigError
from closeup_server.plan import classifier_plan, detector_plan, digests, part_plan
from closeup_server.plan.classifier_plan import ClassifierPlan
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.execution import Execution
from closeup_server.plan.part_plan import PartPlan
from closeup_server.plan.sizing import Device

# On a CPU, OWL-ViT takes about a second for each tile or object, and a photo may have a hundred.
_SECONDS_FOR_SLOW_WINDOWS = 1800


@dataclass(frozen=True)
class Plan:
    name: str
    detector: DetectorPlan | None  # None for `model = "none"`.
    classifiers: dict[str, ClassifierPlan]
    # Pixels travel as UINT8, and the ONNX graphs normalise them.
    folds_normalisation: bool
    limits: Limits
    # What closeup.toml changes in the sizing.
    capacity: dict[str, int]
    parts: dict[str, PartPlan]
    tiles: int | None
    # Where nothing is found, the whole photo is the one object.
    takes_the_photo: bool
    # Both give the same results, so the digest leaves it out.
    layout: Layout

    @property
    def detectors(self) -> dict[str, DetectorPlan]:
        """By their stages. The main detector's is empty."""
        main = {"": self.detector} if self.detector else {}
        return main | {name: each.detector for name, each in self.parts.items()}

    @property
    def executions(self) -> dict[str, Execution]:
        """By their tables in closeup.toml."""
        return {
            **{each.table: each.execution for each in self.detectors.values()},
            **{f"classifiers.{x}": each.execution for x, each in self.classifiers.items()},
        }

    def detector_for(self, purpose: str) -> DetectorPlan:
        if self.detector is None:
            raise ConfigError(f'{purpose} needs a detector, but detector.model is "none".')
        return self.detector

    def build(self, device: Device = "cpu") -> str:
        """The digest as each result gives it."""
        return self.digest(device)[:8]

    def digest(self, device: Device = "cpu") -> str:
        """Of the weights and all that shapes the graphs, wherever the files lie."""
        cascade = (self.name, self.detector, self.tiles, self.takes_the_photo, self.parts)
        parts = (*cascade, self.classifiers, self.limits.objects, device, self.folds_normalisation)
        return hashlib.sha256(json.dumps(parts, default=digests.content).encode()).hexdigest()

    def builds(self) -> set[str]:
        """Of this cascade on any device, and wherever it normalises."""
        forms = (replace(self, folds_normalisation=each) for each in (True, False))
        return {form.build(device) for form in forms for device in get_args(Device)}


def make(
    config: Config, folder: Path, device: Device, *, allow_fallback: bool, is_embedded: bool = False
) -> Plan:
    """Downloads what is missing. Paths in the configuration are relative to `folder`."""
    given = config.limits.model_dump(exclude_none=True)
    if device == "cpu" and _finds_names_in_windows(config):
        given.setdefault("request_seconds", _SECONDS_FOR_SLOW_WINDOWS)
    limits = Limits(**{x.name: given.pop(x.name) for x in fields(Limits) if x.name in given})
    detector = _detector(config, folder, allow_fallback)
    parts = {
        name: part_plan.make(f"parts.{name}", each, detector, folder, limits.objects)
        for name, each in config.parts.items()
    }
    detectors: dict[str | None, DetectorPlan] = {x: each.detector for x, each in parts.items()}
    if detector:
        detectors[None] = detector
    classifiers = {
        name: classifier_plan.make(f"classifiers.{name}", each, detectors, folder)
        for name, each in classifiers_for(config, detector.labels if detector else None).items()
    }
    # The embedded server's ensemble would bring every tensor to the host between two models.
    layout = config.layout or ("fused" if is_embedded and device == "gpu" else "ensemble")
    stays_on_a_gpu = device == "gpu" and (layout == "fused" or not is_embedded)
    normalise_in = config.normalise_in or ("dali" if stays_on_a_gpu else "network")
    return Plan(
        name=config.name,
        detector=detector,
        classifiers=classifiers,
        folds_normalisation=normalise_in == "network",
        limits=limits,
        capacity=given,
        parts=parts,
        tiles=config.detector.tiles,
        takes_the_photo=not detector or config.detector.if_empty == "photo",
        layout=layout,
    )


def _finds_names_in_windows(config: Config) -> bool:
    in_tiles = config.detector.names and config.detector.tiles
    return bool(in_tiles) or any(each.names for each in config.parts.values())


def _detector(config: Config, folder: Path, allow_fallback: bool) -> DetectorPlan | None:
    if config.detector.is_none:
        return None
    # Without padding only photos of one shape share a batch, and scores move a little. That pays
    # on a CPU, once a lower precision has made the detector a large share of the time.
    is_exact = all(each.precision in ("fp32", "fp16") for each in config.classifiers.values())
    trims = (config.detector.padding or ("full" if is_exact else "least")) == "least"
    return detector_plan.make("detector", config.detector, folder, allow_fallback, trims)
