"""Writes a job's annotated pictures, crops, and sorted and blurred photos."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from closeup import Cascade, CloseupError, Result, printable
from closeup._drawing.objects import cut_one, require_size
from closeup._images import picture_of
from closeup._jobs import sending
from closeup._jobs.job import Job
from closeup._outputs import destinations, labels
from closeup._outputs.aligned_crops import aligner_for
from closeup._outputs.crops import CropFolder
from closeup._outputs.guard import Outputs, origin, origin_in
from closeup.photos.blurring import BlurredFolder
from closeup.photos.inputs import STANDARD_INPUT, Inputs
from closeup.photos.paths import is_crop_in
from closeup.photos.progress_file import Entry
from closeup.photos.resuming import EarlierRun
from closeup.photos.sorting import Sorter
from closeup_server.files import photo_files
from closeup_server.files.label_folders import shortened


class PictureWriter:
    """Writes each photo's pictures under a name that no other photo has, of this job or another."""

    def __init__(
        self,
        job: Job,
        inputs: Inputs,
        cascade: Cascade,
        outputs: Outputs,
        transparent: bool = False,
    ) -> None:
        self._transparent = transparent
        self._job, self._source, self._outputs = job, inputs.source, outputs
        self._classifier = cascade.classifiers[job.crops_by] if job.crops_by else None
        self._aligner = self._classifier and aligner_for(self._classifier)
        # Each stem goes on from its last number, or many folders of like names would take long.
        self._numbers: dict[str, Iterator[int]] = {}

    def begin(
        self, earlier: EarlierRun, sorter: Sorter | None, blurred: BlurredFolder | None
    ) -> None:
        """Makes the folders, and takes over the names that an earlier run has given."""
        job, self._sorter, self._blurred = self._job, sorter, blurred
        for folder in filter(None, (job.draw, job.crops)):
            destinations.make(folder)
        self._remove_pictures_of(earlier.replaced)
        self._crops = CropFolder(job.crops, job.crops_by, self._outputs) if job.crops else None
        recorded = (*earlier.kept, *earlier.replaced)
        self._stems = {each.file: Path(each.stem).name for each in recorded if each.stem}
        self._taken = {stem.casefold() for stem in self._stems.values()}
        self._copies = {each.file: each.copy for each in earlier.kept if each.copy}

    def write(self, photo: Path, result: Result, entry: Entry) -> tuple[Entry, str | None]:
        """Returns the entry with what was written, and why something was not.

        It raises if the next photo would fail too.
        """
        entry = replace(entry, copy=self._copies.get(entry.file))
        failure = "it was not sorted"
        try:
            if self._sorter and not entry.copy:
                entry = replace(entry, copy=self._sorter.place(photo, result))
            failure = "it has no blurred copy"
            if self._blurred:
                self._blurred.write(photo, result)
            failure = "no picture was drawn"
            if self._job.draw or self._crops:
                stem = self._stem(photo, entry.file)
                entry = replace(entry, stem=stem, origin=origin(photo))
                picture = picture_of(self._source(photo))
                self._annotate(photo, picture, stem, result)
                entry = replace(entry, crops=list(self._cut(photo, picture, stem, result)))
        except destinations.DestinationError:
            raise
        except (CloseupError, OSError, ValueError) as error:
            return replace(entry, undrawn=True), f"{failure}: {_explained(error)}"
        return entry, None

    def _annotate(self, photo: Path, picture: Image.Image, stem: str, result: Result) -> None:
        if folder := self._job.draw:
            drawn = result.draw(picture, font=self._job.font)
            # The later names are for when a job beside this one has just taken the first.
            names = (folder / f"{stem}{'_' * n}{photo_files.PICTURE}" for n in itertools.count())
            with destinations.writing_one_of_many(folder):
                self._outputs.save_picture(drawn, names, origin(photo), quality=90)

    def _cut(self, photo: Path, picture: Image.Image, stem: str, result: Result) -> Iterator[str]:
        """Saves the crops. With `crops_by`, only of the objects or the part that it classifies."""
        if not self._crops:
            return
        require_size(picture.size, (result.width, result.height))
        for tag, part, found in labels.with_parts(result.objects):
            if self._classifier and part != self._classifier.part:
                continue
            crop = self._aligner.crop(picture, found) if self._aligner else None
            crop = crop or cut_one(picture, found, self._transparent)
            label = labels.of_object(found, self._job.crops_by)
            yield self._crops.save(crop, found, photo, stem, tag, label)

    def _remove_pictures_of(self, replaced: list[Entry]) -> None:
        """Removes the pictures of photos that have been replaced, whose labels may differ now."""
        crops = self._job.crops
        for entry in replaced:
            recorded = [crops / name for name in entry.crops] if crops else []
            paths = [path for path in recorded if is_crop_in(crops, path)]
            if self._job.draw and entry.stem:
                paths.append(self._job.draw / f"{Path(entry.stem).name}{photo_files.PICTURE}")
            for path in paths:
                is_own = entry.origin and (origin_in(path) or "").startswith(entry.origin)
                if is_own and not self._outputs.is_read(path):
                    with destinations.writing(path.parent):
                        path.unlink()

    def _stem(self, photo: Path, key: str) -> str:
        if (stem := self._stems.get(key)) and self._is_free(stem, photo):
            return stem
        base = "stdin" if photo == STANDARD_INPUT else shortened(photo.stem)
        numbers = self._numbers.setdefault(base.casefold(), itertools.count(1))
        stems = (base if n == 1 else f"{base}-{n}" for n in numbers)
        stem = next(x for x in stems if x.casefold() not in self._taken and self._is_free(x, photo))
        self._taken.add(stem.casefold())
        return stem

    def _is_free(self, stem: str, photo: Path) -> bool:
        """Whether the pictures that have this name, if any, are this photo's."""
        drawn = self._job.draw and self._job.draw / f"{stem}{photo_files.PICTURE}"
        if drawn and os.path.lexists(drawn) and not self._outputs.owns(drawn, origin(photo)):
            return False
        return not self._crops or self._crops.is_free(stem, photo)


def _explained(error: Exception) -> str:
    """An error's text, without the name of a temporary file."""
    path = getattr(error, "filename2", None) or getattr(error, "filename", None)
    place = path and (Path(path).parent if str(path).endswith(".partial") else path)
    return f"{printable(str(place))}: {sending.cause(error)}" if place else str(error)
