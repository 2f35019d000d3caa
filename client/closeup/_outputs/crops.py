"""The folder of crops, which other jobs and the user's corrections may share."""

import itertools
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from PIL import Image

from closeup import DetectedObject
from closeup._outputs import destinations
from closeup._outputs.guard import Outputs, origin, origin_in
from closeup_server.files.label_folders import folder_name
from closeup_server.files.photo_files import CROP, CROP_SUFFIXES, TRANSPARENT_CROP

# Of an object's crop, and of a part's. A name such as a.1.b.2 may be either.
_NAMES = [
    re.compile(rf"(.*)\.{tag}_*{CROP_SUFFIXES}", re.DOTALL) for tag in (r"\d+", r"\d+\.\w+\.\d+")
]
# A photo, a video file, or a stream's name without secrets.
Source = Path | str


class CropFolder:
    """Saves crops in a folder for each label.

    A crop's mark names its source, and then its box and the folder that it was put into. So a later
    run can move it to a new label, and leaves it alone if the user has moved it.
    """

    def __init__(self, folder: Path, classifier: str | None, outputs: Outputs) -> None:
        self.folder, self._classifier, self._outputs = folder, classifier, outputs
        self._earlier: dict[str, list[Path]] = defaultdict(list)
        for path in folder.glob("*/*.crop.*"):
            for found in filter(None, (each.fullmatch(path.name) for each in _NAMES)):
                self._earlier[found[1].casefold()].append(path)
        self._own_crops: dict[tuple[str, Source], dict[Path, str]] = {}

    def is_free(self, stem: str, source: Source) -> bool:
        """Whether no crop has this stem yet, or this source's have."""
        return stem.casefold() not in self._earlier or bool(self._own(stem, source))

    def save(
        self,
        crop: Image.Image,
        found: DetectedObject,
        source: Source,
        stem: str,
        tag: str,
        label: str,
    ) -> str:
        """Saves STEM.TAG.crop.jpg, or .png if it has alpha. Returns its path below the folder."""

        def mark(folder: Path) -> str:
            return origin(source) + origin(repr((found.box, self._classifier, folder.name)))

        folder = self.folder / folder_name(label)
        suffix = TRANSPARENT_CROP if crop.mode == "RGBA" else CROP
        name = Path(f"{stem}.{tag}{suffix}")
        names = (folder / f"{stem}.{tag}{'_' * n}{suffix}" for n in itertools.count())
        with destinations.writing_one_of_many(self.folder):
            for path, given in list((own := self._own(stem, source)).items()):
                is_outdated = path.stem == name.stem and (
                    path.parent == folder or given == mark(path.parent)
                )
                if is_outdated and not self._outputs.is_read(path):
                    path.unlink(missing_ok=True)
                    del own[path]
                    if path.parent != folder:
                        with suppress(OSError):
                            path.parent.rmdir()
            folder.mkdir(parents=True, exist_ok=True)
            path = self._outputs.save_picture(crop, names, mark(folder))
        return f"{folder.name}/{path.name}"

    def _own(self, stem: str, source: Source) -> dict[Path, str]:
        """A source's crops from earlier runs, with their marks. They are read only once."""
        if (earlier := self._earlier.get(stem.casefold())) and (
            stem,
            source,
        ) not in self._own_crops:
            marks = {path: origin_in(path) or "" for path in earlier}
            start = origin(source)
            self._own_crops[stem, source] = {x: y for x, y in marks.items() if y.startswith(start)}
        return self._own_crops.get((stem, source), {})
