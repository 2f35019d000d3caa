"""From files to frames and objects: the detector's, those in its tiles, or the caller's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from closeup_runtime.cascade import doubles, merging, second_look, tiles, windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.merging import Sighting
from closeup_runtime.cascade.runner import Check, Frame, Job, Runner, Search, Upload
from closeup_runtime.contract.document import Detection, Findings
from closeup_runtime.contract.options import Options
from closeup_runtime.contract.parameters import NO_CLASS
from closeup_runtime.settings import Fitting, Selection, Settings, Tiling
from closeup_runtime.tensors import Array


@dataclass(eq=False)
class Subject:
    """One photo on its way through the cascade."""

    upload: Upload
    options: Options
    findings: Findings
    frame: Frame = None

    @classmethod
    def of(cls, upload: Upload, options: Options) -> "Subject":
        return cls(upload, options, Findings(upload.size_hw, [], truncated=False))


class Finder:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._settings, self._runner, self._reader = settings, runner, settings.detector.reader

    @contextmanager
    def found(self, subjects: Sequence[Subject], check: Check) -> Iterator[None]:
        """Inside, each subject has its frame and its objects."""
        detector = self._settings.detector
        searched = [x for x in subjects if detector.fitting and x.options.boxes is None]
        given = [x for x in subjects if not detector.fitting or x.options.boxes is not None]
        with ExitStack() as frames:
            if searched and detector.fitting:
                self._detect(searched, detector.fitting, frames, check)
            if given:
                self._decode(given, None, frames, check)
            for each in given:
                each.findings.objects = _callers_objects(each)
            for each in subjects if detector.takes_the_photo else ():
                if each.options.boxes is None and not each.findings.objects:
                    (photo,) = windows.all_of(each.upload.size_hw).astype(float).tolist()
                    each.findings.objects.append(Detection(photo, NO_CLASS, 1.0))
            yield

    def _decode(
        self, subjects: list[Subject], search: Search | None, stack: ExitStack, check: Check
    ) -> Array:
        decoded = self._runner.decode([each.upload for each in subjects], search, check)
        frames, tables = stack.enter_context(decoded)
        for subject, frame in zip(subjects, frames, strict=True):
            subject.frame = frame
        return tables

    def _detect(
        self, subjects: list[Subject], fitting: Fitting, stack: ExitStack, check: Check
    ) -> None:
        photos = windows.all_of([each.upload.size_hw for each in subjects])
        wholes, tiling = windows.onto(photos, fitting), self._settings.detector.tiling
        selections = [each.options.selection for each in subjects]
        lowest = min(each.lowest_score for each in selections)
        search = Search(windows.placements(wholes, fitting), lowest)
        tables = self._decode(subjects, search, stack, check)
        if tiling:
            # The cap applies after the merge, or it could leave a piece and drop its whole.
            selections = [replace(x, max_objects=self._settings.limits.objects) for x in selections]
        found = boxes.read(tables, wholes, photos, selections, self._reader)
        for subject, (objects, is_capped) in zip(subjects, found, strict=True):
            subject.findings.objects, subject.findings.truncated = objects, is_capped
        if self._settings.detector.needs_room:
            self._look_again(subjects, photos, selections, fitting, check)
        if tiling:
            self._add_tiles(subjects, tiling, lowest, check)

    def _look_again(
        self,
        subjects: list[Subject],
        photos: Array,
        selections: list[Selection],
        fitting: Fitting,
        check: Check,
    ) -> None:
        detector = self._settings.detector
        sure = min([detector.min_score, *detector.class_min_scores.values()])
        for subject, photo, selection in zip(subjects, photos, selections, strict=True):
            findings = subject.findings
            if not second_look.is_needed(findings.objects, sure, photo, fitting):
                continue
            half = second_look.planned(photo, fitting)
            search = Search(windows.placements(half, fitting), selection.lowest_score)
            with self._runner.decode([subject.upload], search, check) as (_, tables):
                ((found, _),) = boxes.read(tables, half, photo[None], [selection], self._reader)
            findings.objects = second_look.merged(findings.objects, found, photo, fitting)
            findings.truncated |= len(findings.objects) > selection.max_objects
            del findings.objects[selection.max_objects :]

    def _add_tiles(
        self, subjects: list[Subject], tiling: Tiling, lowest: float, check: Check
    ) -> None:
        most = self._settings.limits.objects
        tiled = [
            (x, square) for x in subjects for square in tiles.of(x.upload.size_hw, tiling.side)
        ]
        sightings: dict[Subject, list[Sighting]] = {each: [] for each in subjects}
        if tiled:
            squares = np.array([square for _, square in tiled])
            planned = windows.onto(squares, tiling.stage.fitting)
            job = Job(tiling.stage, [each.frame for each, _ in tiled], planned, lowest)
            (tables,) = self._runner.run([job], check)
            uncapped = [replace(each.options.selection, max_objects=most) for each, _ in tiled]
            found = boxes.read(tables, planned, squares, uncapped, self._reader)
            for (subject, square), (objects, is_capped) in zip(tiled, found, strict=True):
                sightings[subject].append(Sighting(square, objects))
                subject.findings.truncated |= is_capped
        for subject, in_tiles in sightings.items():
            findings, cap = subject.findings, subject.options.selection.max_objects
            if in_tiles:
                photo = (0, 0, *findings.size_hw[::-1])
                in_all = Sighting(photo, findings.objects)
                findings.objects = merging.merge([in_all, *in_tiles], photo, tiling.across_classes)
                if subject.options.selection.drops_doubles:
                    findings.objects = _without_doubles(findings.objects)
            findings.truncated |= len(findings.objects) > cap
            del findings.objects[cap:]


def _without_doubles(objects: list[Detection]) -> list[Detection]:
    class_ids = np.array([each.class_id for each in objects])
    if (corners := merging.rotated_boxes(objects)) is not None:
        dropped = set(doubles.among_rotated(corners, class_ids))
    else:
        upright = np.array([each.box_xyxy for each in objects]).reshape(-1, 4)
        dropped = set(doubles.among(upright, class_ids))
    return [each for place, each in enumerate(objects) if place not in dropped]


def _callers_objects(subject: Subject) -> list[Detection]:
    """Every one of them, and in the caller's order."""
    given = subject.options.boxes or []
    corners = np.array([each.box_xyxy for each in given], float).reshape(-1, 4)
    clamped = boxes.clamp(corners, windows.all_of(subject.upload.size_hw)).tolist()
    return [Detection(box, each.class_id, 1.0) for box, each in zip(clamped, given, strict=True)]
