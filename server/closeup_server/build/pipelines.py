"""The two DALI definitions, each with the settings for one network."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from closeup_server.files import folders
from closeup_server.graphs.graph import Network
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


def preprocess(plan: Plan, detector: Network) -> Pipeline:
    family = plan.detector.source.family
    settings = {
        "size": detector.size_hw,
        "size_step": detector.size_step,
        **asdict(family.letterbox),
        "normalisation": None if plan.folds_normalisation else asdict(family.normalisation),
    }
    return Pipeline("preprocess.py", settings)


def crop(plan: ClassifierPlan, classifier: Network, folds_normalisation: bool) -> Pipeline:
    normalisation = None if folds_normalisation else asdict(plan.normalisation)
    settings = {"size": classifier.size_hw, **asdict(plan.resize), "normalisation": normalisation}
    return Pipeline("crop.py", settings)
