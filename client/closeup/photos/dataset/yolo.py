"""Ultralytics' format: a text file for each picture, and a data.yaml."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from closeup import CloseupError
from closeup.photos.dataset import files, outlines
from closeup.photos.dataset.samples import Annotation, Sample, Schema
from closeup_server.extras import needed
from closeup_server.files.text import read_text

_ONE_TO_VALIDATE_IN = 5


class DataYaml:
    """data.yaml, and the two lists of pictures that it names."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        with needed("dataset"):
            import yaml

        self._file, self._lists = folder / "data.yaml", (folder / "train.txt", folder / "val.txt")
        # Without `path`, Ultralytics starts at the file's own folder, so the folder can move.
        keys: dict[str, object] = {"train": "train.txt", "val": "val.txt"}
        keys |= {"kpt_shape": [schema.points, 3]} if schema.points else {}
        keys |= {"names": dict(enumerate(schema.classes))}
        self._text = yaml.safe_dump(keys, allow_unicode=True, sort_keys=False, width=2**20)
        texts = (read_text(each) for each in self._lists if each.exists())
        self._listed = {line for text in texts for line in text.splitlines()}

    def create(self) -> None:
        files.create(self._file, self._text)
        for each in self._lists:
            files.create(each, "")

    def class_ids(self, wanted: Iterable[str]) -> dict[str, int]:
        from closeup_server.networks.label_files.documents import from_yaml

        try:
            names = from_yaml(read_text(self._file))
        except ValueError as error:
            raise CloseupError(f"Can't read the classes in {self._file}: {error}") from error
        files.require_classes(self._file, names, wanted)
        return {name: number for number, name in reversed(list(enumerate(names)))}

    def add(self, samples: Sequence[Sample]) -> None:
        for line in (f"./images/{each.name}" for each in samples):
            if line not in self._listed:
                # The second already, since training can't start without one.
                validates = len(self._listed) % _ONE_TO_VALIDATE_IN == 1
                files.append_line(self._lists[validates], line)
                self._listed.add(line)


class YoloWriter:
    needs = ("labels", "data.yaml")
    writes_each_photo = True
    ascii_names = False

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._labels, self._data = folder / "labels", DataYaml(folder, schema)
        self._ids: dict[str, int] = {}

    def create(self) -> None:
        self._labels.mkdir(exist_ok=True)
        self._data.create()

    def check(self, classes: Iterable[str]) -> None:
        if not self._ids.keys() >= (wanted := dict.fromkeys(classes)).keys():
            self._ids = self._data.class_ids(wanted)

    def add(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            self.check(each.label for each in sample.annotations)
            rows = ([self._ids[x.label], *_numbers(x, sample)] for x in sample.annotations)
            text = "".join(f"{' '.join(map(_text, row))}\n" for row in rows)
            files.create((self._labels / sample.name).with_suffix(".txt"), text)
        self._data.add(samples)


def _numbers(annotation: Annotation, sample: Sample) -> list[float]:
    """What follows the class: a polygon, or a centre and a size with any points after them."""
    if (
        polygon := (annotation.polygons and outlines.joined(annotation.polygons))
        or annotation.corners
    ):
        return [each for point in polygon for each in sample.fractions(sample.inside(point))]
    (x1, y1), (x2, y2) = map(sample.fractions, (annotation.box[:2], annotation.box[2:]))
    numbers = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
    for point in annotation.points:
        numbers += (*sample.fractions(point), 2) if point else (0, 0, 0)
    return numbers


def _text(number: float) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")
