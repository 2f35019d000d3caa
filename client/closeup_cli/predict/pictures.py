"""The annotated pictures, the crops and the sorted photos that `closeup predict` writes."""

import itertools
import logging
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from closeup import Cascade, CloseupError, Result
from closeup._images import picture_of
from closeup._text import printable
from closeup_cli import sending
from closeup_cli.predict import aligned_crops, destinations, labels
from closeup_cli.predict.inputs import STANDARD_INPUT, Inputs
from closeup_cli.predict.paths import identity, is_crop_in, key
from closeup_cli.predict.record import Entry
from closeup_cli.predict.resuming import Earlier
from closeup_cli.predict.sorting import Sorter
from closeup_server.files import photo_files
from closeup_server.files.label_folders import folder_name, shortened

log = logging.getLogger(__name__)


class Pictures:
    """No name lands on an input, or on another photo's."""

    def __init__(
        self, args: Namespace, inputs: Inputs, cascade: Cascade | None, earlier: Earlier
    ) -> None:
        self._draw: Path | None = args.draw
        self._crops: Path | None = args.crops
        self._classifier: str | None = args.crops_by
        by = cascade.classifiers.get(args.crops_by) if cascade else None
        self._part = by.part if by else None
        self._aligner = aligned_crops.aligner(args) if by and by.aligns else None
        self._font: Path | None = args.font
        self._source = inputs.source
        self._stems: dict[Path, str] = {}
        if folders := list(filter(None, (self._draw, self._crops))):
            for folder in folders:
                destinations.make(folder)
            self._inputs = set(map(identity, inputs.photos))
            given = {x.file: x.stem for x in (*earlier.kept, *earlier.replaced) if x.stem}
            self._stems = dict(self._unique_stems(inputs.photos, given))
            self._remove_crops_of(earlier.replaced)
        self._copies = {each.file: each.copy for each in earlier.kept if each.copy}
        self._sorter = args.sort and Sorter(
            args.sort, args.sort_by, args.link, inputs, self._copies.values()
        )
        if self._sorter:
            self._sorter.remove_links_of(earlier.replaced)

    def write(self, photo: Path, result: Result, entry: Entry) -> Entry:
        """Returns the entry with what was written. Raises if the next photo would fail too."""
        entry = replace(entry, stem=self._stems.get(photo), copy=self._copies.get(entry.file))
        failure = "it was not sorted"
        try:
            if self._sorter and not entry.copy:
                entry = replace(entry, copy=self._sorter.place(photo, result))
            failure = "no picture was drawn"
            if entry.stem is not None:
                picture = picture_of(self._source(photo))
                self._annotate(picture, entry.stem, result)
                entry = replace(entry, crops=list(self._cut(picture, entry.stem, result)))
        except destinations.DestinationError:
            raise
        except (CloseupError, OSError, ValueError) as error:
            log.error("%s: %s: %s", printable(str(photo)), failure, _explained(error))
            return replace(entry, undrawn=True)
        return entry

    def _annotate(self, picture: Image.Image, stem: str, result: Result) -> None:
        if self._draw:
            drawn = result.draw(picture, font=self._font)
            with destinations.writing_one_of_many(self._draw):
                _save(drawn, self._draw / f"{stem}{photo_files.PICTURE}", quality=90)

    def _cut(self, picture: Image.Image, stem: str, result: Result) -> Iterator[str]:
        """With --crops-by, only that classifier's kind: the detector's objects, or one part's."""
        if not self._crops:
            return
        wanted = [
            (tag, found)
            for tag, part, found in labels.with_parts(result.objects)
            if not self._classifier or part == self._part
        ]
        crops = replace(result, objects=[found for _, found in wanted]).crops(picture)
        for (tag, found), box in zip(wanted, crops, strict=True):
            crop = (self._aligner and self._aligner.crop(picture, found)) or box
            folder = self._crops / folder_name(labels.of_object(found, self._classifier))
            names = (f"{stem}.{tag}{'_' * n}{photo_files.CROP}" for n in itertools.count())
            name = next(each for each in names if identity(folder / each) not in self._inputs)
            with destinations.writing_one_of_many(self._crops):
                folder.mkdir(exist_ok=True)
                _save(crop, folder / name, quality=95)
            yield f"{folder.name}/{name}"

    def _remove_crops_of(self, replaced: list[Entry]) -> None:
        """They show a photo that is gone, perhaps under a label that the new one lacks."""
        if self._crops:
            for path in (self._crops / name for each in replaced for name in each.crops):
                if is_crop_in(self._crops, path) and identity(path) not in self._inputs:
                    with destinations.writing(self._crops):
                        path.unlink(missing_ok=True)

    def _unique_stems(
        self, photos: list[Path], earlier: dict[str, str]
    ) -> Iterator[tuple[Path, str]]:
        taken = {stem.casefold() for stem in earlier.values()}
        # Each stem goes on from its last number, or many folders of like names would take long.
        numbers: dict[str, Iterator[int]] = {}
        for photo in photos:
            if given := earlier.get(key(photo)):
                yield photo, Path(given).name
                continue
            base = "stdin" if photo == STANDARD_INPUT else shortened(photo.stem)
            counter = numbers.setdefault(base.casefold(), itertools.count(1))
            for stem in (base if n == 1 else f"{base}-{n}" for n in counter):
                picture = self._draw and identity(self._draw / f"{stem}{photo_files.PICTURE}")
                if stem.casefold() not in taken and picture not in self._inputs:
                    break
            taken.add(stem.casefold())
            yield photo, stem


def _save(picture: Image.Image, path: Path, quality: int) -> None:
    with destinations.replacing(path) as partial:
        picture.save(partial, "JPEG", quality=quality)


def _explained(error: Exception) -> str:
    """Without the name of a temporary file."""
    path = getattr(error, "filename2", None) or getattr(error, "filename", None)
    place = path and (Path(path).parent if str(path).endswith(".partial") else path)
    return f"{printable(str(place))}: {sending.cause(error)}" if place else str(error)
