"""Writes the folders of a Triton model repository."""

import shutil
from dataclasses import replace
from pathlib import Path

import onnx

from closeup_runtime.settings import ClassifierSettings, Settings
from closeup_server.build import pipelines, served_graphs, tuning
from closeup_server.build.configs import Configs, Model
from closeup_server.build.pipelines import Pipeline
from closeup_server.errors import BuildError
from closeup_server.files import folders
from closeup_server.graphs.graph import Network
from closeup_server.networks.exports import adapt
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.execution import Execution
from closeup_server.plan.sizing import Sizing


def write(plan: Plan, sizing: Sizing, root: Path) -> None:
    """Fills the empty folder `root`."""
    _Writer(plan, sizing, root).write()


class _Writer:
    def __init__(self, plan: Plan, sizing: Sizing, root: Path) -> None:
        self._plan = plan
        self._sizing = replace(sizing, **plan.capacity)  # type: ignore[arg-type]
        self._build = plan.digest()[:8]
        self._configs = Configs(plan.name, self._build, self._sizing)
        self._written: list[str] = []
        self._root = root

    def write(self) -> None:
        plan, configs = self._plan, self._configs
        detector = served_graphs.detector(
            plan.detector, plan.folds_normalisation, plan.limits.objects
        )
        first, last, execution = detector[0], detector[-1], plan.detector.execution
        self._dali(configs.preprocess(first), pipelines.preprocess(plan, first))
        if first is not last:
            self._onnx(configs.network(first, execution), first)
        self._onnx(configs.detector(last, execution if first is last else Execution()), last)
        classifiers = {name: self._classifier(name, last) for name in plan.classifiers}
        python_models = [self._python(configs.dispatch(detector))]
        self._ensemble(configs.cascade(has_network_apart=first is not last))
        self._ensemble(configs.given_boxes())

        settings = Settings(
            name=plan.name,
            build=self._build,
            inner_models=list(self._written),
            labels=plan.detector.labels,
            class_ids=plan.detector.class_ids,
            min_score=plan.detector.min_score,
            class_min_scores=plan.detector.class_min_scores,
            classifiers=classifiers,
            limits=plan.limits,
        )
        python_models.append(self._python(configs.front_door()))
        if classifiers:
            python_models.append(self._python(configs.crops()))
        for version in python_models:
            settings.write(version)
        shutil.copyfile(
            folders.MODEL_REPOSITORY / "requirements.txt", self._root / "requirements.txt"
        )

    def _classifier(self, name: str, detector: Network) -> ClassifierSettings:
        plan, folds = self._plan.classifiers[name], self._plan.folds_normalisation
        network = plan.source.load()
        adapt.warn_if_unbatched(plan.source.weights, network)
        if plan.execution.calibration:
            # This imports DALI and the quantiser, which no other build should wait for.
            from closeup_server.build import calibration

            network = calibration.to_int8(self._plan, name, detector, network)
        elif self._sizing.device == "cpu" and not plan.execution.accelerator:
            network = tuning.fastest(network, self._sizing.classifier)
        network = served_graphs.in_its_precision(network, plan.execution, f"classifiers.{name}")
        network = served_graphs.classifier(plan, network, folds)
        self._dali(self._configs.crop(name, network), pipelines.crop(plan, network, folds))
        self._onnx(self._configs.classifier(name, network, plan.execution), network)
        ensemble = self._configs.classify(name, network)
        self._ensemble(ensemble)
        return ClassifierSettings(
            ensemble.config.name, plan.labels, plan.top_k, plan.min_score, plan.route
        )

    def _dali(self, model: Model, pipeline: Pipeline) -> None:
        definition = pipeline.write(self._folder(model), self._sizing.device)
        if self._sizing.device == "gpu":
            # Nothing else runs these graphs before they reach a GPU.
            from closeup_server.engines import dali

            try:
                dali.serialize(definition)
            except ValueError as error:
                raise BuildError(f"In {pipeline.source}, {error}.") from error

    def _onnx(self, model: Model, network: Network) -> None:
        onnx.save(network.model, self._folder(model) / "model.onnx")

    def _python(self, model: Model) -> Path:
        version = self._folder(model)
        _copy(folders.RUNTIME, version / folders.RUNTIME.name)
        return version

    def _ensemble(self, model: Model) -> None:
        # Triton needs a version folder, and git and object stores drop an empty one.
        (self._folder(model) / ".keep").touch()

    def _folder(self, model: Model) -> Path:
        """Copies a model's committed folder, and returns its version folder."""
        self._written.append(model.config.name)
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
