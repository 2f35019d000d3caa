"""Writes the folders of a Triton model repository."""

import shutil
from dataclasses import replace
from pathlib import Path

import onnx

from closeup_runtime.models import PUBLIC, Role
from closeup_runtime.settings import Classifier, Detector, Settings, Stage
from closeup_server.build import forms, pipelines, served_graphs, tensorrt
from closeup_server.build.configs import Config, Configs
from closeup_server.build.pipelines import Pipeline
from closeup_server.build.precision import in_its_precision
from closeup_server.errors import BuildError
from closeup_server.files import folders
from closeup_server.graphs import work
from closeup_server.graphs.graph import Network
from closeup_server.networks.exports import adapt
from closeup_server.plan import models
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.execution import Execution
from closeup_server.plan.sizing import MOST_WINDOWS, Sizing


def write(plan: Plan, sizing: Sizing, root: Path) -> None:
    """Fills the empty folder `root`."""
    _Writer(plan, sizing, root).write()


class _Writer:
    def __init__(self, plan: Plan, sizing: Sizing, root: Path) -> None:
        self._sizing = replace(sizing, **plan.capacity)  # type: ignore[arg-type]
        self._build = plan.build(sizing.device)
        # After the digest, which follows the configuration and not the server.
        plan = tensorrt.by_default(plan) if sizing.has_tensorrt else plan
        self._plan, self._root = plan, root
        self._models = models.of(plan, sizing.device)
        self._configs = Configs(self._models, self._build, self._sizing)

    def write(self) -> None:
        plan = self._plan
        detector, graph = self._detector()
        classifiers = {name: self._classifier(name, graph) for name in plan.classifiers}
        settings = Settings(
            plan.name, self._build, self._models, detector, classifiers, plan.limits
        )
        for door in (each for each in self._models if each.role in PUBLIC):
            version = self._folder(self._configs.door(door.role))
            _copy(folders.RUNTIME, version / folders.RUNTIME.name)
            settings.write(version)
        shutil.copyfile(
            folders.MODEL_REPOSITORY / "requirements.txt", self._root / "requirements.txt"
        )

    def _detector(self) -> tuple[Detector, Network]:
        plan, configs = self._plan.detector, self._configs
        folds, slots = self._plan.folds_normalisation, self._plan.limits.objects
        chain = served_graphs.detector(plan, folds, slots)
        first, last = chain[0], chain[-1]
        fitting = plan.fitting(first.size_step)
        self._dali(configs.preprocess(first, fitting), pipelines.preprocess(self._plan))
        if first is not last:
            self._onnx(configs.detector(Role.DETECTOR_NETWORK, first, plan.execution), first)
        execution = plan.execution if first is last else Execution()
        self._onnx(configs.detector(Role.DETECTOR, last, execution), last)
        if self._models.names(Role.TO_HOST):
            copy = served_graphs.copy_of_output(last)
            self._onnx(configs.detector(Role.TO_HOST, copy, Execution()), copy)
        self._ensemble(configs.find(last))
        detector = Detector(
            fitting, plan.labels, plan.class_ids, plan.min_score, plan.class_min_scores
        )
        return detector, last

    def _classifier(self, name: str, detector: Network) -> Classifier:
        plan, folds = self._plan.classifiers[name], self._plan.folds_normalisation
        network = plan.source.load()
        adapt.warn_if_unbatched(plan.source.weights, network)
        workers = self._sizing.for_classifier(
            work.of_network(network.model), plan.execution.speedup
        )
        if plan.execution.calibration:
            # This imports DALI and the quantiser, which no other build should wait for.
            from closeup_server.build import calibration

            network = calibration.to_int8(self._plan, name, detector, network)
        elif self._sizing.device == "cpu" and not plan.execution.accelerator:
            network = forms.fastest(network)
        network = in_its_precision(network, plan.execution, f"classifiers.{name}")
        network = served_graphs.classifier(plan, network, folds)

        self._dali(self._configs.crop(name, network, plan.fitting), pipelines.crop(plan, folds))
        config = self._configs.network(name, network, plan.execution, workers)
        self._onnx(config, network)
        self._ensemble(self._configs.stage(name, network, plan.fitting))
        stage = Stage(
            ensemble=self._models.name(Role.STAGE, name),
            fitting=plan.fitting,
            most_windows=1
            if plan.resize.antialiases
            else min(config.proto.max_batch_size, MOST_WINDOWS),
            instances=workers.instances,
        )
        return Classifier(plan.route, stage, plan.head, plan.labels, plan.top_k, plan.min_score)

    def _dali(self, config: Config, pipeline: Pipeline) -> None:
        definition = pipeline.write(self._folder(config), self._sizing.device)
        if self._sizing.device == "gpu":
            # Nothing else runs these graphs before they reach a GPU.
            from closeup_server.engines import dali

            try:
                dali.serialize(definition)
            except ValueError as error:
                raise BuildError(f"In {pipeline.source}, {error}.") from error

    def _onnx(self, config: Config, network: Network) -> None:
        onnx.save(network.model, self._folder(config) / "model.onnx")

    def _ensemble(self, config: Config) -> None:
        # Triton needs a version folder, and git and object stores drop an empty one.
        (self._folder(config) / ".keep").touch()

    def _folder(self, config: Config) -> Path:
        """Copies a model's committed folder, and returns its version folder."""
        folder = self._root / str(config.proto.name)
        _copy(folders.MODEL_REPOSITORY / config.source, folder)
        (folder / "config.pbtxt").write_text(config.text())
        for name, sample in config.warm_up.items():
            (folder / "warmup").mkdir(exist_ok=True)
            (folder / "warmup" / name).write_bytes(sample.tobytes())
        (folder / "1").mkdir(exist_ok=True)
        return folder / "1"


def _copy(source: Path, target: Path) -> None:
    """Copies contents but not modes: an installed package may be read-only."""
    for path in folders.files_in(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
