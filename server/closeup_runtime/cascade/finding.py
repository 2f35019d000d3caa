"""From a file to its frame and its objects: the detector's, those in its tiles, or the caller's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from closeup_runtime.cascade import frames, merging, tiles, windows
from closeup_runtime.cascade.frames import Frame
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.merging import Sighting
from closeup_runtime.cascade.stages import Check, Job, Stages
from closeup_runtime.contract.document import Detection, Findings
from closeup_runtime.contract.errors import ModelError
from closeup_runtime.contract.options import Options
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.models import Role
from closeup_runtime.settings import Fitting, Selection, Settings, Size
from closeup_runtime.tensors import Infer

# A request must take all of a DALI model's outputs. So one without a detector asks for a pixel.
NO_DETECTOR = ((0, 0), (1, 1), (1, 1))


class Upload(NamedTuple):
    file: bytes
    size_hw: Size  # The upright photo's, as its header gives it.
    place: Mapping[str, str]  # The request parameters that keep its frame in the store.


class Finder:
    def __init__(self, settings: Settings, infer: Infer, stages: Stages) -> None:
        self._settings, self._infer, self._stages = settings, infer, stages

    def find(self, upload: Upload, options: Options, check: Check) -> tuple[Frame, Findings]:
        detector, photo = self._settings.detector, windows.all_of(upload.size_hw)
        if detector.fitting and options.boxes is None:
            frame, findings = self._detect(upload, detector.fitting, options.selection, check)
        else:
            frame, _ = self._decode(Role.PREPROCESS, "TENSOR", upload, NO_DETECTOR)
            # The caller's, every one of them and in the caller's order.
            objects = [
                Detection(boxes.clamp(np.array(x.box_xyxy), photo).tolist(), x.class_id, 1.0)
                for x in options.boxes or []
            ]
            findings = Findings(upload.size_hw, objects, truncated=False)
        if detector.takes_the_photo and options.boxes is None and not findings.objects:
            findings.objects.append(Detection(list(map(float, photo)), NO_CLASS, 1.0))
        return frame, findings

    def _detect(
        self, upload: Upload, fitting: Fitting, selection: Selection, check: Check
    ) -> tuple[Frame, Findings]:
        size_hw, tiling = upload.size_hw, self._settings.detector.tiling
        photo, whole = windows.all_of(size_hw), windows.onto_all(size_hw, fitting)
        placement = windows.placement(whole, fitting)
        frame, (rows,) = self._decode(Role.FIND, "DETECTIONS", upload, placement)
        if not tiling or not (squares := tiles.of(size_hw, tiling.side)):
            return frame, Findings(size_hw, *boxes.read(rows, whole, photo, selection))

        planned = [windows.onto(each, tiling.stage.fitting) for each in squares]
        (outputs,) = self._stages.run([Job(tiling.stage, frame, planned)], check, may_pass=False)
        # The cap applies after the merge, or it could leave a piece and drop its whole.
        uncapped = replace(selection, max_objects=self._settings.limits.objects)
        sightings, truncated = [], False
        for view in zip([rows, *outputs], [whole, *planned], [photo, *squares], strict=True):
            objects, is_capped = boxes.read(*view, uncapped)
            sightings.append(Sighting(view[-1], objects))
            truncated |= is_capped
        merged, most = merging.merge(sightings, photo, tiling.across_classes), selection.max_objects
        return frame, Findings(size_hw, merged[:most], truncated or len(merged) > most)

    def _decode(
        self, role: Role, output: str, upload: Upload, placement: Sequence[Size]
    ) -> tuple[Frame, Any]:
        """The frame, and the model's other output."""
        (file, size_hw, place), model = upload, self._settings.models.name(role)
        inputs = frames.for_preprocess(file, placement)
        reply = self._infer(model, inputs, ["FRAME", output], place, to_host=False)
        # The store's side checks this as it writes.
        if not place and reply["FRAME"].shape[1:3] != size_hw:
            raise ModelError(f"{model} gave {reply['FRAME'].shape} for a photo of {size_hw}")
        return Frame(reply["FRAME"], place), reply[output]
