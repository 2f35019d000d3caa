"""Writes the folders of a Triton model repository."""

import shutil
from dataclasses import replace
from pathlib import Path

from closeup_runtime.models import PUBLIC, Role
from closeup_runtime.settings import Classifier, Settings, Stage
from closeup_server.build import finders, forms, pipelines, served_graphs, tensorrt
from closeup_server.build.configs import Configs
from closeup_server.build.model_folders import ModelFolders
from closeup_server.build.precision import in_its_precision
from closeup_server.files import folders
from closeup_server.graphs import class_layer, work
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
        self._folders = ModelFolders(root, sizing.device)

    def write(self) -> None:
        plan = self._plan
        calibrated = (x for x, each in plan.detectors.items() if each.execution.calibration)
        chains = list(finders.chains(plan, {x: self._quantised(x) for x in calibrated}))
        detector, parts = finders.settings(plan, chains, self._models, self._sizing.detector)
        self._folders.dali(
            self._configs.preprocess(
                chains[0].graphs[0] if plan.detector else None, detector.fitting
            ),
            pipelines.preprocess(plan.detector, plan.folds_normalisation),
        )
        for chain in chains:
            self._detector(chain)
        classifiers = {name: self._classifier(name) for name in plan.classifiers}
        settings = Settings(
            plan.name, self._build, self._models, detector, classifiers, plan.limits, parts
        )
        for door in (each for each in self._models if each.role in PUBLIC):
            settings.write(self._folders.python(self._configs.door(door.role)))
        shutil.copyfile(
            folders.MODEL_REPOSITORY / "requirements.txt", self._root / "requirements.txt"
        )

    def _quantised(self, stage: str) -> Network:
        # This imports DALI and the quantiser, which no other build should wait for.
        from closeup_server.build import detector_calibration

        return detector_calibration.to_int8(self._plan, stage)

    def _detector(self, chain: finders.Chain) -> None:
        (stage, plan, graphs), configs, write = chain, self._configs, self._folders
        first, last = graphs[0], graphs[-1]
        if first is not last:
            write.onnx(configs.detector(Role.DETECTOR_NETWORK, stage, first, plan.execution), first)
        if plan.decoder:
            write.decoder(configs.decoder(stage, first, last), plan, plan.decoder)
        role, execution = Role.PART if stage else Role.DETECTOR, plan.execution
        write.onnx(
            configs.detector(role, stage, last, execution if first is last else Execution()), last
        )
        if not stage:
            if self._models.names(Role.TO_HOST):
                copy = served_graphs.copy_of_output(last)
                write.onnx(configs.detector(Role.TO_HOST, stage, copy, Execution()), copy)
            write.ensemble(configs.find(last))
        if stage or self._plan.tiles:
            pipeline = pipelines.detector_crop(plan, self._plan.folds_normalisation)
            write.dali(configs.crop(stage, first, plan.fitting(None)), pipeline)
            write.ensemble(configs.stage(stage, last, plan.fitting(None)))

    def _classifier(self, name: str) -> Classifier:
        plan, folds = self._plan.classifiers[name], self._plan.folds_normalisation
        network = plan.source.load()
        adapt.warn_if_unbatched(plan.source.weights, network)
        workers = self._sizing.for_classifier(
            work.of_network(network.model), plan.execution.speedup
        )
        if plan.execution.calibration:
            from closeup_server.build import calibration

            network = calibration.to_int8(self._plan, name, network)
        elif self._sizing.device == "cpu" and not plan.execution.accelerator:
            network = forms.fastest(network)
        features = network
        network = in_its_precision(network, plan.execution, f"classifiers.{name}")
        if plan.examples:
            from closeup_server.build import examples

            network = class_layer.with_scores(network, examples.learn(self._plan, name, features))
        network = served_graphs.classifier(plan, network, folds)

        self._folders.dali(
            self._configs.crop(name, network, plan.fitting), pipelines.crop(plan, folds)
        )
        config = self._configs.network(name, network, plan.execution, workers)
        self._folders.onnx(config, network)
        self._folders.ensemble(self._configs.stage(name, network, plan.fitting))
        stage = Stage(
            ensemble=self._models.name(Role.STAGE, name),
            fitting=plan.fitting,
            most_windows=1
            if plan.resize.antialiases
            else min(config.proto.max_batch_size, MOST_WINDOWS),
            instances=workers.instances,
        )
        return Classifier(plan.route, stage, plan.head, plan.labels, plan.top_k, plan.min_score)
