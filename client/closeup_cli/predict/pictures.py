"""The annotated pictures and the crops that `closeup predict` writes."""

import itertools
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from closeup import DetectedObject, Result
from closeup._images import picture_of
from closeup_cli.predict.inputs import STANDARD_INPUT
from closeup_cli.predict.paths import CROP, identity, key
from closeup_server.files import photo_files
from closeup_server.files.label_folders import folder_name, shortened


class Pictures:
    """No name lands on an input, or on another photo's."""

    def __init__(self, args: Namespace, photos: list[Path], earlier: dict[str, str]) -> None:
        """`earlier` has the stems that the interrupted run gave, by their photos' keys."""
        self._draw: Path | None = args.draw
        self._crops: Path | None = args.crops
        self._classifier: str | None = args.crops_by
        self._font: Path | None = args.font
        for folder in filter(None, (self._draw, self._crops)):
            folder.mkdir(parents=True, exist_ok=True)
        self._inputs = set(map(identity, photos))
        self.stems = dict(self._unique_stems(photos, earlier))

    def write(self, photo: Path, source: Path | bytes, result: Result) -> None:
        picture, stem = picture_of(source), self.stems[photo]
        if self._draw:
            drawn = result.draw(picture, font=self._font)
            _save(drawn, self._draw / f"{stem}{photo_files.PICTURE}", quality=90)
        if self._crops:
            pairs = zip(result.objects, result.crops(picture), strict=True)
            for number, (found, crop) in enumerate(pairs, 1):
                folder = self._crops / folder_name(self._label(found))
                folder.mkdir(exist_ok=True)
                paths = (folder / f"{stem}.{number}{'_' * n}{CROP}" for n in itertools.count())
                path = next(each for each in paths if identity(each) not in self._inputs)
                _save(crop, path, quality=95)

    def _label(self, found: DetectedObject) -> str:
        if self._classifier is None:
            return found.label
        ranked = found.classifications.get(self._classifier)
        return ranked[0].label if ranked else ""

    def _unique_stems(
        self, photos: list[Path], earlier: dict[str, str]
    ) -> Iterator[tuple[Path, str]]:
        taken = {stem.casefold() for stem in earlier.values()}
        # Each stem goes on from its last number, or many folders of like names would take long.
        numbers: dict[str, Iterator[int]] = {}
        for photo in dict.fromkeys(photos):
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
    """By renaming: a link of that name is replaced and not followed, and no half file stays."""
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        picture.save(partial, "JPEG", quality=quality)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
