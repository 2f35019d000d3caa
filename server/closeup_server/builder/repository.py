"""Writes the folders of a Triton model repository."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import onnx

from closeup_runtime.settings import ClassifierSettings, Settings
from closeup_server import folders
from closeup_server.builder import networks
from closeup_server.builder.configs import Configs, Model
from closeup_server.builder.plan import ClassifierPlan, Plan
from closeup_server.graphs.graph import Network
from closeup_server.sizing import Sizing


def write(plan: Plan, sizing: Sizing, root: Path) -> None:
    """Fills the empty folder `root`."""
    _Writer(plan, sizing, root).write()


class _Writer:
    def __init__(self, plan: Plan, sizing: Sizing, root: Path) -> None:
        self._plan = plan
        self._device = sizing.device
        self._configs = Configs(plan.name, sizing)
        self._root = root

    def write(self) -> None:
        plan, configs = self._plan, self._configs
        detector = networks.detector(plan.detector)
        pixels = asdict(plan.detector.family.pixels)
        self._dali(configs.preprocess(detector), "preprocess.py", detector, pixels)
        self._onnx(configs.detector(detector), detector)
        self._ensemble(configs.cascade())

        settings = Settings(
            build=plan.digest()[:8],
            labels=plan.detector.labels,
            min_score=plan.detector.min_score,
            classifiers={x: self._classifier(x, each) for x, each in plan.classifiers.items()},
        )
        self._python(configs.front_door(), settings)
        self._python(configs.dispatch(), settings)
        shutil.copyfile(
            folders.MODEL_REPOSITORY / "requirements.txt", self._root / "requirements.txt"
        )

    def _classifier(self, name: str, plan: ClassifierPlan) -> ClassifierSettings:
        network = networks.classifier(plan)
        pixels: dict[str, object] = {
            "mean": [round(255 * value, 6) for value in plan.mean],
            "std": [round(255 * value, 6) for value in plan.std],
        }
        self._dali(self._configs.crop(name, network), "crop.py", network, pixels)
        self._onnx(self._configs.classifier(name, network), network)
        ensemble = self._configs.classify(name, network)
        self._ensemble(ensemble)
        return ClassifierSettings(
            ensemble.config.name, plan.labels, plan.top_k, plan.min_score, plan.margin
        )

    def _dali(
        self, model: Model, pipeline: str, network: Network, pixels: dict[str, object]
    ) -> None:
        version = self._folder(model)
        shutil.copyfile(folders.DALI_PIPELINES / pipeline, version / "dali.py")
        settings = {"device": self._device, "size": network.size_hw, **pixels}
        (version / "settings.json").write_text(json.dumps(settings, indent=2) + "\n")

    def _onnx(self, model: Model, network: Network) -> None:
        onnx.save(network.model, self._folder(model) / "model.onnx")

    def _python(self, model: Model, settings: Settings) -> None:
        version = self._folder(model)
        _copy(folders.RUNTIME, version / folders.RUNTIME.name)
        settings.write(version)

    def _ensemble(self, model: Model) -> None:
        # Triton needs a version folder, and git and object stores drop an empty one.
        (self._folder(model) / ".keep").touch()

    def _folder(self, model: Model) -> Path:
        """Copies a model's committed folder, and returns its version folder."""
        folder = self._root / str(model.config.name)
        _copy(folders.MODEL_REPOSITORY / model.source, folder)
        (folder / "config.pbtxt").write_text(model.text())
        (folder / "1").mkdir(exist_ok=True)
        return folder / "1"


def _copy(source: Path, target: Path) -> None:
    """Copies contents but not modes: an installed package may be read-only."""
    for path in folders.files_in(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
