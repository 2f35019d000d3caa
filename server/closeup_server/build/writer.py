"""Writes a cascade as an ensemble: a Triton model for each step, and the public ones in front."""

import shutil
from dataclasses import replace
from pathlib import Path

from closeup_runtime.models import PUBLIC, Role
from closeup_runtime.settings import Classifier, Fitting, Settings, Stage
from closeup_server.build import classifier_graph, finders, forms, pipelines, served_graphs
from closeup_server.build.configs import Configs
from closeup_server.build.finders import Chain
from closeup_server.build.model_folders import ModelFolders
from closeup_server.build.precision import in_its_precision
from closeup_server.files import folders
from closeup_server.graphs import class_layer, work
from closeup_server.graphs.graph import Network
from closeup_server.networks.exports import adapt
from closeup_server.plan import models
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.execution import Execution
from closeup_server.plan.features import network_digest
from closeup_server.plan.sizing import MOST_WINDOWS, Sizing, Workers


class Writer:
    def __init__(self, plan: Plan, build: str, sizing: Sizing, root: Path) -> None:
        self._plan, self._build, self._sizing, self._root = plan, build, sizing, root
        self._models = models.of(plan, sizing.device)
        self._configs = Configs(self._models, build, sizing)
        self._folders = ModelFolders(root, sizing.device)

    def write(self) -> None:
        plan = self._plan
        calibrated = (x for x, each in plan.detectors.items() if each.execution.calibration)
        quantised = {each: self._quantised(each) for each in calibrated}
        chains = list(finders.chains(plan, quantised))
        workers = {each.stage: self._detector_workers(each) for each in chains}
        stages = {each.stage: self._detector(each, workers[each.stage]) for each in chains}
        detector, parts = finders.settings(plan, chains, stages)
        main = chains[0].graphs[0] if plan.detector else None
        self._folders.dali(
            self._configs.preprocess(main, detector.fitting, self._for_photos(workers.get(""))),
            pipelines.preprocess(plan.detector, plan.folds_normalisation).feeding(main),
        )
        classifiers = {name: self._classifier(name) for name in plan.classifiers}
        self._write_doors(
            Settings(
                plan.name, self._build, self._models, detector, classifiers, plan.limits, parts
            )
        )

    def _write_doors(self, settings: Settings) -> None:
        for door in (each for each in self._models if each.role in PUBLIC):
            settings.write(self._folders.python(self._configs.door(door.role, self._sizing)))
        shutil.copyfile(
            folders.MODEL_REPOSITORY / "requirements.txt", self._root / "requirements.txt"
        )

    def _detector_workers(self, _chain: Chain) -> Workers:
        return self._sizing.detector

    def _classifier_workers(self, network: Network, execution: Execution) -> Workers:
        return self._sizing.for_classifier(work.of_network(network.model), execution.speedup)

    def _for_photos(self, _detector: Workers | None) -> Workers:
        """The workers of the pipeline that decodes."""
        return self._sizing.preprocess

    def _for_windows(self, _network: Workers) -> Workers:
        """The workers of a pipeline that cuts windows."""
        return self._sizing.crop

    def _most_windows(self, network: Workers, antialiases: bool) -> int:
        """In one call, which holds one frame."""
        return 1 if antialiases else min(network.max_batch_size, MOST_WINDOWS)

    def _quantised(self, stage: str) -> Network:
        # This imports DALI and the quantiser, which no other build should wait for.
        from closeup_server.build import detector_calibration

        return detector_calibration.to_int8(self._plan, stage)

    def _detector(self, chain: Chain, workers: Workers) -> Stage | None:
        """Returns its stage, if it looks at windows."""
        (name, plan, graphs), configs, write = chain, self._configs, self._folders
        first, last, role = graphs[0], graphs[-1], Role.PART if name else Role.DETECTOR
        own_role = role if first is last else Role.DETECTOR_NETWORK
        write.onnx(configs.network(own_role, name, first, plan.execution, workers), first)
        if plan.decoder:
            write.decoder(configs.decoder(name, first, last, workers), plan, plan.decoder)
        if first is not last:
            self._write_nms(role, name, last, workers)
        if not name:
            if self._models.names(Role.TO_HOST):
                copy = served_graphs.copy_of_output(last)
                write.onnx(configs.on_the_host(Role.TO_HOST, name, copy, workers), copy)
            write.ensemble(configs.find(last))
        if not name and not self._plan.tiles:
            return None
        pipeline = pipelines.detector_crop(plan, self._plan.folds_normalisation)
        return self._stage(name, pipeline, graphs, plan.fitting(None), workers)

    def _write_nms(self, role: Role, stage: str, graph: Network, workers: Workers) -> None:
        self._folders.onnx(self._configs.network(role, stage, graph, Execution(), workers), graph)

    def _classifier(self, name: str) -> Classifier:
        plan, folds = self._plan.classifiers[name], self._plan.folds_normalisation
        network = plan.source.load()
        adapt.warn_if_unbatched(plan.source.weights, network)
        workers = self._classifier_workers(network, plan.execution)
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
        network = classifier_graph.served(plan, network, folds)
        network = served_graphs.in_its_type(network, plan.execution, self._plan.layout)

        config = self._configs.network(Role.NETWORK, name, network, plan.execution, workers)
        self._folders.onnx(config, network)
        stage = self._stage(name, pipelines.crop(plan, folds), [network], plan.fitting, workers)
        served = Classifier(plan.route, stage, plan.head, plan.labels, plan.top_k, plan.min_score)
        if plan.head != "features":
            return served
        return replace(served, features=plan.source.count, network=network_digest(plan))

    def _stage(
        self,
        name: str,
        pipeline: pipelines.Pipeline,
        graphs: list[Network],
        fitting: Fitting,
        workers: Workers,
    ) -> Stage:
        """Writes the pipeline and the ensemble around these graphs. Without a name, for tiles."""
        workers = workers if graphs[0].batches else workers.unbatched()
        config = self._configs.crop(name, graphs[0], fitting, self._for_windows(workers))
        self._folders.dali(config, pipeline.feeding(graphs[0]))
        self._folders.ensemble(self._configs.stage(name, graphs[-1], fitting))
        return Stage(
            self._models.name(Role.STAGE if name else Role.TILES, name),
            fitting,
            self._most_windows(workers, pipeline.antialiases),
            workers.instances,
            pipeline.antialiases,
        )
