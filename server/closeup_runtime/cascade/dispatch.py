"""One photo through the cascade: find its objects, plan their windows, and read the heads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from closeup_runtime.cascade import frames, routes, windows
from closeup_runtime.cascade.frames import Frame
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.cascade.heads.table import HEADS
from closeup_runtime.cascade.stages import Check, Job, Stages
from closeup_runtime.contract.document import Answers, Detection, Findings
from closeup_runtime.contract.errors import ModelError
from closeup_runtime.contract.options import Options, Ranking
from closeup_runtime.frame_store import FrameStore
from closeup_runtime.models import Role
from closeup_runtime.settings import Settings, Size
from closeup_runtime.tensors import Array, Infer

# A request must take all of a DALI model's outputs. So one without a detector asks for a pixel.
_NO_DETECTOR = ((0, 0), (1, 1), (1, 1))


class Dispatcher:
    def __init__(
        self, settings: Settings, infer: Infer, stages: Stages, store: FrameStore | None
    ) -> None:
        self._settings, self._infer, self._stages, self._store = settings, infer, stages, store

    def photo(self, file: bytes, size_hw: Size, options: Options, check: Check) -> Findings:
        """`size_hw` is the upright photo's, as its header gives it."""
        find = self._detect if options.boxes is None else self._take_boxes
        with self._place_for(size_hw) as place:
            frame, findings = find(file, size_hw, place, options)
            planned = {name: self._plan(name, frame, findings) for name in options.classifiers}
            jobs = [job for job, _ in planned.values()]
            outputs = self._stages.run(jobs, check, may_pass=True)
        for (name, (_, targets)), rows in zip(planned.items(), outputs, strict=True):
            self._read(name, options.classifiers[name], rows, targets)
        return findings

    def crops(self, crops: list[Array], name: str, ranking: Ranking, check: Check) -> list[Answers]:
        """A caller's own crop is a frame with one window."""
        stage = self._settings.classifiers[name].stage
        wholes = (windows.onto_all((len(x), x.shape[1]), stage.fitting) for x in crops)
        jobs = [Job(stage, Frame(x[np.newaxis]), [y]) for x, y in zip(crops, wholes, strict=True)]
        targets = [Answers() for _ in crops]
        outputs = self._stages.run(jobs, check, may_pass=False)
        self._read(name, ranking, [row for (row,) in outputs], targets)
        return targets

    def _detect(
        self, file: bytes, size_hw: Size, place: Mapping[str, str], options: Options
    ) -> tuple[Frame, Findings]:
        fitting = self._settings.detector.fitting
        window = windows.onto_all(size_hw, fitting)
        placement = windows.placement(window, fitting)
        frame, rows = self._decode(Role.FIND, "DETECTIONS", file, size_hw, placement, place)
        return frame, Findings(size_hw, *boxes.read(rows[0], window, size_hw, options.selection))

    def _take_boxes(
        self, file: bytes, size_hw: Size, place: Mapping[str, str], options: Options
    ) -> tuple[Frame, Findings]:
        """The caller's, every one of them and in the caller's order."""
        frame, _ = self._decode(Role.PREPROCESS, "TENSOR", file, size_hw, _NO_DETECTOR, place)
        objects = [
            Detection(boxes.clamp(np.array(each.box_xyxy), size_hw).tolist(), each.class_id, 1.0)
            for each in options.boxes or []
        ]
        return frame, Findings(size_hw, objects, truncated=False)

    def _decode(
        self,
        role: Role,
        output: str,
        file: bytes,
        size_hw: Size,
        placement: Sequence[Size],
        place: Mapping[str, str],
    ) -> tuple[Frame, Any]:
        """The frame, and the model's other output."""
        inputs = frames.for_preprocess(file, placement)
        model = self._settings.models.name(role)
        reply = self._infer(model, inputs, ["FRAME", output], place, to_host=False)
        # The store's side checks this as it writes.
        if not place and reply["FRAME"].shape[1:3] != size_hw:
            raise ModelError(f"{model} gave {reply['FRAME'].shape} for a photo of {size_hw}")
        return Frame(reply["FRAME"], place), reply[output]

    def _plan(self, name: str, frame: Frame, findings: Findings) -> tuple[Job, list[Answers]]:
        """A window for each object that a classifier is to see, and where its answer goes."""
        classifier = self._settings.classifiers[name]
        planned, targets = [], []
        for each in findings.objects:
            if not routes.applies(classifier.route, each.class_id):
                continue
            if part := routes.part_of(classifier.route, each.box_xyxy, findings.size_hw):
                planned.append(windows.onto(part, classifier.stage.fitting))
                targets.append(each.answers)
            else:
                each.answers.skipped[name] = "too_small"
        return Job(classifier.stage, frame, planned), targets

    def _read(self, name: str, ranking: Ranking, rows: list[Array], targets: list[Answers]) -> None:
        classifier = self._settings.classifiers[name]
        for values, answers in zip(rows, targets, strict=True):
            HEADS[classifier.head](Reading(name, classifier, ranking, values), answers)

    @contextmanager
    def _place_for(self, size_hw: Size) -> Iterator[dict[str, str]]:
        """The request parameters that keep a frame in the store, where there is one."""
        with self._store.place_for(size_hw) if self._store else nullcontext("") as place:
            yield {"FRAME": place} if place else {}
