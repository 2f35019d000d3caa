"""One photo through the cascade: find its objects, plan their windows, and read the heads."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from closeup_runtime.cascade import routes, windows
from closeup_runtime.cascade.finding import Finder, Upload
from closeup_runtime.cascade.frames import Frame
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.cascade.heads.table import HEADS
from closeup_runtime.cascade.routes import View
from closeup_runtime.cascade.stages import Check, Job, Stages
from closeup_runtime.contract.document import Answers, Detection, Findings
from closeup_runtime.contract.errors import BadOutputError
from closeup_runtime.contract.options import Options, Ranking
from closeup_runtime.frame_store import FrameStore
from closeup_runtime.settings import Classifier, Part, Settings, Size
from closeup_runtime.tensors import Array, Infer

# Before DALI 2.4, a frame with a longer side gets no perspective. As a tensor it is cut down first.
_LONGEST_STORED_SIDE = 32_766


class Dispatcher:
    def __init__(
        self, settings: Settings, infer: Infer, stages: Stages, store: FrameStore | None
    ) -> None:
        self._settings, self._stages, self._store = settings, stages, store
        self._finder = Finder(settings, infer, stages)
        self._networks: dict[str, Classifier | Part] = {**settings.classifiers, **settings.parts}

    def photo(self, file: bytes, size_hw: Size, options: Options, check: Check) -> Findings:
        """`size_hw` is the upright photo's, as its header gives it."""
        wanted = [*options.parts, *options.classifiers]
        on_parts = [name for name in wanted if self._networks[name].route.part]
        with self._place_for(size_hw) as place:
            frame, findings = self._finder.find(Upload(file, size_hw, place), options, check)
            self._look([x for x in wanted if x not in on_parts], frame, findings, options, check)
            self._look(on_parts, frame, findings, options, check)
        return findings

    def crops(self, crops: list[Array], name: str, ranking: Ranking, check: Check) -> list[Answers]:
        """A caller's own crop is a frame with one window."""
        stage = self._settings.classifiers[name].stage
        wholes = (windows.onto_all((len(x), x.shape[1]), stage.fitting) for x in crops)
        jobs = [Job(stage, Frame(x[np.newaxis]), [y]) for x, y in zip(crops, wholes, strict=True)]
        targets = [Answers() for _ in crops]
        outputs = self._stages.run(jobs, check, may_pass=False)
        self._read_answers(name, ranking, [row for (row,) in outputs], targets)
        return targets

    def _look(
        self, names: list[str], frame: Frame, findings: Findings, options: Options, check: Check
    ) -> None:
        """Runs these classifiers and parts side by side, and adds what they say to the objects."""
        if not names:
            return
        views, jobs = [], []
        for name in names:
            route, stage = self._networks[name].route, self._networks[name].stage
            objects = findings.objects_of(route.part)
            views.append(list(routes.views(name, route, stage.fitting, objects, findings.size_hw)))
            jobs.append(Job(stage, frame, [each.window for each in views[-1]]))
        outputs = self._stages.run(jobs, check, may_pass=True)
        for name, own, rows in zip(names, views, outputs, strict=True):
            if name in options.classifiers:
                targets = (each.of.answers for each in own)
                self._read_answers(name, options.classifiers[name], rows, targets)
            else:
                findings.truncated |= self._read_parts(name, rows, own)

    def _read_answers(
        self, name: str, ranking: Ranking, rows: list[Array], targets: Iterable[Answers]
    ) -> None:
        classifier = self._settings.classifiers[name]
        if not np.isfinite(rows).all():
            # Ranked, these would look like "nothing passed min_score".
            raise BadOutputError(f"{classifier.stage.ensemble} returned NaN or infinity")
        for values, answers in zip(rows, targets, strict=True):
            HEADS[classifier.head](Reading(name, classifier, ranking, values), answers)

    def _read_parts(self, name: str, outputs: list[Array], views: list[View]) -> bool:
        """Whether the limit on a photo's objects, which holds for each part too, dropped any."""
        selection, limit = self._settings.parts[name].selection, self._settings.limits.objects
        found: list[tuple[Detection, Detection]] = []
        truncated = False
        for rows, view in zip(outputs, views, strict=True):
            objects, is_capped = boxes.read(rows, view.window, view.region, selection)
            # A part's own max_objects is what was asked for, and no loss.
            truncated |= is_capped and (
                len(objects) < selection.max_objects or len(objects) == limit
            )
            found += ((view.of, each) for each in objects)
            view.of.parts[name] = []
        found.sort(key=lambda pair: -pair[1].score)
        for owner, each in found[:limit]:
            owner.parts[name].append(each)
        return truncated or len(found) > limit

    @contextmanager
    def _place_for(self, size_hw: Size) -> Iterator[dict[str, str]]:
        """The request parameters that keep a frame in the store, where there is one."""
        store = self._store if max(size_hw) <= _LONGEST_STORED_SIDE else None
        with store.place_for(size_hw) if store else nullcontext("") as place:
            yield {"FRAME": place} if place else {}
