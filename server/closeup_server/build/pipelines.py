"""The two DALI definitions, each with the settings for one network."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from onnx import TensorProto

from closeup_runtime.cascade import alignment
from closeup_runtime.settings import Fitting
from closeup_server.files import folders
from closeup_server.graphs.graph import Network, Normalisation
from closeup_server.plan.classifier_plan import ClassifierPlan
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.sizing import Device


@dataclass(frozen=True)
class Pipeline:
    source: str  # Its file in dali_pipelines/.
    settings: dict[str, object]

    @property
    def antialiases(self) -> bool:
        return self.settings.get("interpolation") not in ("linear", "nearest")

    def feeding(self, network: Network | None) -> "Pipeline":
        """The same, with its output in that network's type."""
        if not network or network.input_type != TensorProto.FLOAT16:
            return self
        return replace(self, settings={**self.settings, "fp16": True})

    def write(self, folder: Path, device: Device) -> Path:
        """Returns the definition's path."""
        settings = {"device": device, **self.settings}
        (folder / "settings.json").write_text(json.dumps(settings, indent=2) + "\n")
        return shutil.copyfile(folders.DALI_PIPELINES / self.source, folder / "dali.py")


def preprocess(plan: DetectorPlan | None, folds_normalisation: bool) -> Pipeline:
    settings: dict[str, object] = {
        "size": (1, 1),
        "antialias": False,
        "fill": 0,
        "normalisation": None,
    }
    if plan:
        family = plan.source.family
        settings = {
            "size": plan.source.size_hw,
            "antialias": family.letterbox.antialias,
            "fill": family.letterbox.fill,
            "normalisation": None if folds_normalisation else asdict(family.normalisation),
        }
    return Pipeline("preprocess.py", settings)


def crop(plan: ClassifierPlan, folds_normalisation: bool) -> Pipeline:
    resize, normalisation = plan.resize, None if folds_normalisation else plan.normalisation
    perspective = alignment.needs_perspective(plan.route.template)
    return _crop(plan.fitting, resize.interpolation, resize.fill, normalisation, perspective)


def detector_crop(plan: DetectorPlan, folds_normalisation: bool) -> Pipeline:
    """For a part's detector, or for the main one's tiles."""
    letterbox = plan.source.family.letterbox
    normalisation = None if folds_normalisation else plan.source.family.normalisation
    interpolation = "bilinear" if letterbox.antialias else "linear"
    return _crop(plan.fitting(None), interpolation, letterbox.fill, normalisation)


def _crop(
    fitting: Fitting,
    interpolation: str,
    fill: int,
    normalisation: Normalisation | None,
    perspective: bool = False,
) -> Pipeline:
    settings = {
        "size": fitting.size_hw,
        "pads": fitting.pads,
        "perspective": perspective,
        "interpolation": interpolation,
        "fill": fill,
        "normalisation": normalisation and asdict(normalisation),
    }
    if fitting.fills_background:
        settings["fills_background"] = True
    return Pipeline("crop.py", settings)
