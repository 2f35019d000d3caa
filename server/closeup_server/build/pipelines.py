"""The two DALI definitions, each with the settings for one network."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from closeup_server.files import folders
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.classifier_plan import ClassifierPlan
from closeup_server.plan.sizing import Device


@dataclass(frozen=True)
class Pipeline:
    source: str  # Its file in dali_pipelines/.
    settings: dict[str, object]

    def write(self, folder: Path, device: Device) -> Path:
        """Returns the definition's path."""
        settings = {"device": device, **self.settings}
        (folder / "settings.json").write_text(json.dumps(settings, indent=2) + "\n")
        return shutil.copyfile(folders.DALI_PIPELINES / self.source, folder / "dali.py")


def preprocess(plan: Plan) -> Pipeline:
    source = plan.detector.source
    letterbox, normalisation = source.family.letterbox, asdict(source.family.normalisation)
    settings = {
        "size": source.size_hw,
        "antialias": letterbox.antialias,
        "fill": letterbox.fill,
        "normalisation": None if plan.folds_normalisation else normalisation,
    }
    return Pipeline("preprocess.py", settings)


def crop(plan: ClassifierPlan, folds_normalisation: bool) -> Pipeline:
    settings = {
        "size": plan.fitting.size_hw,
        "pads": plan.fitting.pads,
        "interpolation": plan.resize.interpolation,
        "fill": plan.resize.fill,
        "normalisation": None if folds_normalisation else asdict(plan.normalisation),
    }
    return Pipeline("crop.py", settings)
