"""A batch of photos through the cascade: find the objects, plan their windows, read the heads."""

from collections.abc import Iterator, Sequence

import numpy as np

from closeup_runtime.cascade import routes, second_look, text_rows, windows
from closeup_runtime.cascade.finding import Finder, Subject
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.cascade.heads.reading import Reading
from closeup_runtime.cascade.heads.table import HEADS
from closeup_runtime.cascade.routes import Views
from closeup_runtime.cascade.runner import Check, Job, Runner, Upload
from closeup_runtime.contract.document import Answers, Detection, Findings
from closeup_runtime.contract.errors import BadOutputError
from closeup_runtime.contract.options import Options, Ranking
from closeup_runtime.settings import Classifier, Part, Selection, Settings
from closeup_runtime.tensors import Array

# A photo with more objects than this doesn't make the rest of its batch wait.
_CROWD = 32
# Each window brings megabytes of prototypes, so a part with masks takes so many at a time.
_SEGMENTED_AT_ONCE = 8


class Dispatcher:
    def __init__(self, settings: Settings, runner: Runner) -> None:
        self._settings, self._runner, self._finder = settings, runner, Finder(settings, runner)
        self._networks: dict[str, Classifier | Part] = {**settings.parts, **settings.classifiers}
        on_parts = [name for name, each in self._networks.items() if each.route.part]
        self._levels = [x for x in self._networks if x not in on_parts], on_parts

    def photos(
        self, uploads: Sequence[Upload], options: Sequence[Options], check: Check
    ) -> Iterator[tuple[int, Findings]]:
        """Yields each photo's place in the batch and its findings, as soon as they are complete."""
        subjects = [Subject.of(*each) for each in zip(uploads, options, strict=True)]
        with self._finder.found(subjects, check):
            for places in _crowds_last([len(each.findings.objects) for each in subjects]):
                for names in self._levels:
                    self._look(names, [subjects[each] for each in places], check)
                yield from ((each, subjects[each].findings) for each in places)

    def crops(self, crops: list[Array], name: str, ranking: Ranking, check: Check) -> list[Answers]:
        """A caller's own crop is a frame with one window."""
        classifier, targets = self._settings.classifiers[name], [Answers() for _ in crops]
        if crops:
            wholes = windows.onto_all([x.shape[:2] for x in crops], classifier.stage.fitting)
            job = Job(classifier.stage, list(map(self._runner.as_frame, crops)), wholes)
            (values,) = self._runner.run([job], check)
            self._answer(
                Reading(name, classifier, values, [ranking] * len(crops), targets), job, check
            )
        return targets

    def _look(self, names: list[str], subjects: list[Subject], check: Check) -> None:
        """Runs these classifiers and parts side by side, and adds what they say to the objects."""
        looks, jobs = [], []
        for name in names:
            network = self._networks[name]
            asking = [
                x for x in subjects if name in x.options.classifiers or name in x.options.parts
            ]
            photos = [each.findings for each in asking]
            views = routes.views(name, network.route, network.stage.fitting, photos)
            if views.objects:
                owners = [asking[each] for each in views.photos]
                job = Job(network.stage, [each.frame for each in owners], views.windows)
                if isinstance(network, Part):
                    selections = [each.options.parts[name] for each in owners]
                    job = job._replace(lowest_score=min(x.lowest_score for x in selections))
                    if network.reader.gives_masks:
                        found = self._segmented(network, job, views.regions, selections, check)
                        self._add_parts(name, found, views, owners)
                        continue
                jobs.append(job)
                looks.append((name, network, views, owners))
        outputs = self._runner.run(jobs, check) if jobs else []
        for (name, network, views, owners), job, values in zip(looks, jobs, outputs, strict=True):
            if isinstance(network, Part):
                selections = [each.options.parts[name] for each in owners]
                found = self._parts_in(network, job, values, views.regions, selections, check)
                self._add_parts(name, found, views, owners)
            else:
                rankings = [each.options.classifiers[name] for each in owners]
                targets = [each.answers for each in views.objects]
                reading = Reading(name, network, values, rankings, targets)
                self._answer(reading, job, check, self._looks_around(network))

    def _answer(self, reading: Reading, job: Job, check: Check, looks_around: bool = False) -> None:
        """Hands a classifier's outputs for a job to its head. Rows of text are read first."""
        _require_finite(job, reading.values)
        if reading.classifier.head == "text":
            rows = self._read_rows(*text_rows.plan(job, reading.values), check)
            single = [each for each in range(len(job.windows)) if each not in rows]
            if single and looks_around:
                taller = text_rows.taller(job, single)
                owners, planned = text_rows.plan(taller, self._run(taller, check), is_taller=True)
                rows |= self._read_rows([single[each] for each in owners], planned, check)
            reading = reading._replace(text_rows=rows)
        HEADS[reading.classifier.head](reading)

    def _looks_around(self, classifier: Classifier) -> bool:
        """Whether text beside a box can only belong to it, as an object has one such part."""
        part = self._settings.parts.get(classifier.route.part or "")
        return bool(part and part.selection.max_objects == 1) and not classifier.stage.antialiases

    def _read_rows(self, owners: list[int], rows: Job, check: Check) -> dict[int, list[Array]]:
        """The recogniser's outputs for these rows, by the crop that they lie in."""
        by_crop: dict[int, list[Array]] = {}
        for owner, each in zip(owners, self._run(rows, check) if owners else [], strict=True):
            by_crop.setdefault(owner, []).append(each)
        return by_crop

    def _run(self, job: Job, check: Check) -> Array:
        (values,) = self._runner.run([job], check)
        _require_finite(job, values)
        return values

    def _segmented(
        self, part: Part, job: Job, regions: Array, selections: list[Selection], check: Check
    ) -> list[boxes.Found]:
        found = []
        for first in range(0, len(regions), _SEGMENTED_AT_ONCE):
            own = slice(first, first + _SEGMENTED_AT_ONCE)
            some = job._replace(frames=job.frames[own], windows=job.windows[own])
            (tables,) = self._runner.run([some], check)
            found += self._parts_in(part, some, tables, regions[own], selections[own], check)
        return found

    def _parts_in(
        self,
        part: Part,
        job: Job,
        tables: Array,
        regions: Array,
        selections: list[Selection],
        check: Check,
    ) -> list[boxes.Found]:
        found = boxes.read(tables, job.windows, regions, selections, part.reader)
        fitting, sure = part.stage.fitting, part.selection.lowest_score
        again = [
            place
            for place, (objects, _) in enumerate(found if part.needs_room else ())
            if second_look.is_needed(objects, sure, regions[place], fitting)
        ]
        if again:
            half = second_look.planned(regions[again], fitting)
            job = job._replace(frames=[job.frames[each] for each in again], windows=half)
            (tables,) = self._runner.run([job], check)
            more = boxes.read(
                tables, half, regions[again], [selections[x] for x in again], part.reader
            )
            for place, (large, _) in zip(again, more, strict=True):
                objects = second_look.merged(found[place][0], large, regions[place], fitting)
                most = selections[place].max_objects
                found[place] = objects[:most], found[place][1] or len(objects) > most
        return found

    def _add_parts(
        self, name: str, read: list[boxes.Found], views: Views, owners: list[Subject]
    ) -> None:
        """The limit on a photo's objects holds for each part too."""
        limit = self._settings.limits.objects
        found: dict[Subject, list[tuple[Detection, Detection]]] = {each: [] for each in owners}
        for subject, whole, (objects, is_capped) in zip(owners, views.objects, read, strict=True):
            # A part's own max_objects is what was asked for, and no loss.
            subject.findings.truncated |= is_capped and (
                len(objects) < subject.options.parts[name].max_objects or len(objects) == limit
            )
            found[subject] += ((whole, each) for each in objects)
            whole.parts[name] = []
        for subject, pairs in found.items():
            pairs.sort(key=lambda pair: -pair[1].score)
            for whole, each in pairs[:limit]:
                whole.parts[name].append(each)
            subject.findings.truncated |= len(pairs) > limit


def _crowds_last(counts: list[int]) -> list[list[int]]:
    """The places of the ordinary photos, and then that of each crowd, the smallest first."""
    ordinary = [place for place, count in enumerate(counts) if count <= _CROWD]
    crowds = sorted((count, place) for place, count in enumerate(counts) if count > _CROWD)
    return [ordinary] * bool(ordinary) + [[place] for _, place in crowds]


def _require_finite(job: Job, values: Array) -> None:
    if not np.isfinite(values).all():
        # Ranked, these would look like "nothing passed min_score".
        raise BadOutputError(f"{job.stage.name} returned NaN or infinity")
