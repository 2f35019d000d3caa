"""The folder of --dataset. It only grows, so that no run can undo a person's corrections."""

import hashlib
import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from closeup import CloseupError, Result
from closeup._images import file_of
from closeup._jobs import sending
from closeup._jobs.servers import Session
from closeup._outputs import destinations
from closeup._outputs.guard import OverwriteError, origin
from closeup.photos import own_folders, paths
from closeup.photos.dataset import journal, pictures
from closeup.photos.dataset.coco import CocoWriter
from closeup.photos.dataset.journal import Journal, Record
from closeup.photos.dataset.label_studio import LabelStudioWriter
from closeup.photos.dataset.labelling import NO_ANSWER, Labeller
from closeup.photos.dataset.samples import Sample
from closeup.photos.dataset.yolo import YoloWriter
from closeup.photos.inputs import Inputs

Writer = YoloWriter | CocoWriter | LabelStudioWriter
FORMATS: dict[str, type[Writer]] = {
    "yolo": YoloWriter,
    "coco": CocoWriter,
    "label-studio": LabelStudioWriter,
}
_OWN_NAMES = (
    *("images", "labels", "data.yaml", "train.txt", "val.txt"),
    *("annotations.json", "label_config.xml", "tasks.json"),
)
_CUT_OFF = (
    "it has more objects than were reported, and a trainer would learn the rest as background. "
    "Raise --max-objects, limits.objects or --min-score"
)

log = logging.getLogger(__name__)


def check_format(name: str | None) -> None:
    if name not in (None, *FORMATS):
        raise ValueError(f"dataset_format must be one of {', '.join(FORMATS)}, not {name!r}")


def check_folder(folder: Path, inputs: Inputs, others: Iterable[Path | None]) -> None:
    """Raises unless it is new or Closeup's, and apart from the photos and the other outputs."""
    destinations.check(folder)
    own_folders.require(folder, inputs, "--dataset")
    if any(paths.is_within(x, folder / "images") for x in {x.parent for x in inputs.photos}):
        raise CloseupError(f"The photos are those of --dataset {folder}. Give it a new folder.")
    for other in filter(None, others):
        if paths.is_within(other, folder):
            raise OverwriteError(f"{other} lies in --dataset {folder}. Put it elsewhere.")
    if (present := _present(folder)) and not (folder / journal.FILE_NAME).exists():
        raise OverwriteError(
            f"--dataset {folder} has {present[0]}, but no record that Closeup wrote it. "
            "Give a new folder."
        )


@contextmanager
def open_dataset(
    folder: Path | None, form: str | None, by: str | None, session: Session, inputs: Inputs
) -> Iterator["Dataset | None"]:
    """Keeps other runs off the folder, if there is one. An interrupted run too leaves it whole."""
    if not folder:
        yield None
        return
    labeller = Labeller(session, by)
    own_folders.make(folder, inputs)
    with destinations.locked(folder / "images", "--dataset"):
        with destinations.writing(folder):
            dataset = Dataset(folder, form or "yolo", labeller, inputs)
        try:
            yield dataset
        except BaseException:
            with suppress(CloseupError):
                dataset.complete()
            raise
        dataset.complete()
        dataset.report()


class Dataset:
    """Adds each photo once. What it has written it never changes, and never brings back."""

    def __init__(self, folder: Path, form: str, labeller: Labeller, inputs: Inputs) -> None:
        self._folder, self._labeller, self._inputs = folder, labeller, inputs
        self._writer, self._journal = FORMATS[form](folder, labeller.schema), Journal(folder)
        self._settings = {"dataset": form, "objects": labeller.schema.kind}
        # `rm -r DIR/*` leaves the hidden record behind.
        if _present(folder):
            self._journal.read()
            self._go_on()
        self._earlier = set(self._journal.names)
        present = (path for each in ("images", "labels") for path in (folder / each).glob("*"))
        # Labelling tools keep their classes in labels/classes.txt.
        names: list[str | Path] = ["classes", *present, *self._journal.names.values()]
        self._taken = {Path(each).stem.casefold() for each in names}
        self._numbers: dict[str, Iterator[int]] = {}
        self._counts: Counter[str] = Counter()

    def has(self, photo: Path) -> bool:
        return self._stamp(photo) in self._journal.stamps

    def add(self, photo: Path, result: Result) -> str | None:
        """Returns why the photo was left out, if it was. Raises if the next would be too."""
        try:
            file = file_of(self._inputs.source(photo))
            if self._inputs.stamp(photo) != self._inputs.stamps[paths.absolute(photo)]:
                raise CloseupError("it has changed since the job began")
            digest = hashlib.sha256(file).hexdigest()[:32]
            if not (name := self._journal.names.get(digest)):
                if result.truncated:
                    raise CloseupError(_CUT_OFF)
                picture, suffix = pictures.portable(file, result)
        except (CloseupError, OSError, ValueError) as error:
            return f"it is not in the data set: {sending.cause(error)}"

        record = Record(name or self._stem(photo) + suffix, str(photo), digest, self._stamp(photo))
        with destinations.writing(self._folder):
            if name:
                self._journal.remember(record)
                self._counts["earlier" if digest in self._earlier else "copies"] += 1
            else:
                self._add_new(record, picture, result)
        return None

    def complete(self) -> None:
        with destinations.writing(self._folder):
            self._journal.publish(self._writer.add)
            self._journal.tidy()

    def report(self) -> None:
        _report(self._folder, self._counts)

    def _go_on(self) -> None:
        """Raises unless this job's labels fit the data set that is there."""
        for key, now in self._settings.items():
            if (then := self._journal.settings.get(key)) != now:
                raise CloseupError(
                    f"--dataset {self._folder} holds {then}, and this job gives {now}. "
                    "Give a new folder."
                )
        if not self._journal.names:
            self._create()
        for path in map(self._folder.joinpath, ("images", *self._writer.needs)):
            if not path.exists():
                raise CloseupError(
                    f"{path} is missing. Put it back, or delete {self._folder} to start again."
                )
        self._writer.check(self._labeller.schema.classes)
        self.complete()

    def _create(self) -> None:
        (self._folder / "images").mkdir(exist_ok=True)
        self._writer.create()

    def _add_new(self, record: Record, picture: bytes, result: Result) -> None:
        if not self._journal.settings:
            self._journal.start(self._settings)
            self._create()
        annotations = self._labeller.annotations(result)
        size = {"width": result.width, "height": result.height}
        sample = Sample(name=record.name, build=result.build, annotations=annotations, **size)
        self._journal.stage(record, sample, picture)
        if self._writer.writes_each_photo:
            self._journal.publish(self._writer.add)
        self._counts.update(photos=1, objects=len(annotations), empty=int(not annotations))
        self._counts["unanswered"] += sum(each.label == NO_ANSWER for each in annotations)

    def _stamp(self, photo: Path) -> str:
        place = paths.absolute(photo)
        return origin(f"{place} {list(self._inputs.stamps[place] or ())}")

    def _stem(self, photo: Path) -> str:
        """A name that no picture has had, with any suffix and in any letter case."""
        base = pictures.stem_for(photo, self._writer.ascii_names)
        numbers = self._numbers.setdefault(base.casefold(), itertools.count(1))
        stems = (base if n == 1 else f"{base}-{n}" for n in numbers)
        stem = next(each for each in stems if each.casefold() not in self._taken)
        self._taken.add(stem.casefold())
        return stem


def _present(folder: Path) -> list[str]:
    return [name for name in _OWN_NAMES if os.path.lexists(folder / name)]


def _report(folder: Path, counts: Counter[str]) -> None:
    added = counts["photos"], counts["empty"], counts["objects"]
    log.info("Photos added to %s: %d, of which %d are empty. Objects: %d.", folder, *added)
    if count := counts["copies"]:
        log.info("Photos left out as exact copies of others: %d.", count)
    if count := counts["unanswered"]:
        log.warning("Objects without an answer, which have the class %s: %d.", NO_ANSWER, count)
    if count := counts["earlier"]:
        log.warning(
            "Photos that %s already had: %d. Their labels stay as they are, since you may have "
            "corrected them. For new labels, give --dataset a new folder.",
            *(folder, count),
        )
