"""Label Studio's format: tasks with predictions, and the labelling configuration for them."""

import itertools
import json
import math
import os
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from closeup import CloseupError
from closeup.photos.dataset import files, outlines
from closeup.photos.dataset.samples import Annotation, Point, Polygon, Sample, Schema
from closeup.photos.dataset.yolo import DataYaml

# From Label Studio's document root, which is to be the data set's folder.
_URL = "/data/local-files/?d=images/"
# The names of the configuration's tags.
_IMAGE, _LABEL, _POINT = "image", "label", "point"
_NOT_IN_XML = re.compile(r"[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]")


class LabelStudioWriter:
    """It also writes a data.yaml, so that Label Studio's YOLO export completes a training set."""

    needs = ("label_config.xml",)
    writes_each_photo = False
    # That export names a label file after the picture's URL, with any escapes in it.
    ascii_names = True

    def __init__(self, folder: Path, schema: Schema) -> None:
        if name := next(filter(_NOT_IN_XML.search, schema.classes), None):
            raise CloseupError(f"The class {name!r} has a character that XML can't hold.")
        self._folder, self._config = folder, folder / "label_config.xml"
        self._schema, self._data = schema, DataYaml(folder, schema)

    def create(self) -> None:
        files.create(self._config, _config(self._schema))
        self._data.create()

    def check(self, classes: Iterable[str]) -> None:
        try:
            tags = ElementTree.parse(self._config).iter("Label")
        except ElementTree.ParseError as error:
            raise CloseupError(f"Can't read the classes in {self._config}: {error}.") from error
        files.require_classes(
            self._config, {x.get("alias", x.get("value", "")) for x in tags}, classes
        )

    def add(self, samples: Sequence[Sample]) -> None:
        """Writes a new file, since importing a task a second time would double it."""
        names = ("tasks.json" if n == 1 else f"tasks-{n}.json" for n in itertools.count(1))
        path = next(itertools.filterfalse(os.path.lexists, map(self._folder.joinpath, names)))
        written = set(self._urls())
        if tasks := [json.dumps(_task(x)) for x in samples if _URL + x.name not in written]:
            files.create(path, "[\n" + ",\n".join(tasks) + "\n]\n")
        self._data.add(samples)

    def _urls(self) -> Iterator[str]:
        for path in self._folder.glob("tasks*.json"):
            with suppress(ValueError, LookupError, TypeError):
                yield from (str(task["data"][_IMAGE]) for task in json.loads(path.read_bytes()))


def _config(schema: Schema) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name=_IMAGE, value=f"${_IMAGE}", zoomControl="true")
    tag = "PolygonLabels" if schema.shape == "masks" else "RectangleLabels"
    labels = ElementTree.SubElement(view, tag, name=_LABEL, toName=_IMAGE)
    if tag == "RectangleLabels":
        labels.set("canRotate", str(schema.shape == "rotated boxes").lower())
    for number, name in enumerate(schema.classes):
        # In `value`, $ starts a variable. `category` keeps an export from sorting the classes.
        shown = name.replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
        alias = {"alias": name} if shown != name else {}
        ElementTree.SubElement(labels, "Label", {"value": shown, **alias, "category": str(number)})
    if schema.points:
        points = ElementTree.SubElement(view, "KeyPointLabels", name=_POINT, toName=_IMAGE)
        for number, name in enumerate(schema.point_names):
            ElementTree.SubElement(points, "Label", value=name, model_index=str(number))
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _task(sample: Sample) -> dict[str, Any]:
    numbered = enumerate(sample.annotations, 1)
    prediction = {
        "model_version": f"closeup {sample.build}",
        "score": round(statistics.mean([x.score for x in sample.annotations] or [0]), 4),
        "result": [x for n, each in numbered for x in _regions(f"object{n}", each, sample)],
    }
    return {"data": {_IMAGE: _URL + sample.name}, "predictions": [prediction]}


def _regions(name: str, annotation: Annotation, sample: Sample) -> Iterator[dict[str, Any]]:
    """An object's region, and then one for each of its points."""
    size = {"original_width": sample.width, "original_height": sample.height, "image_rotation": 0}

    def region(tag: str, kind: str, label: str, value: dict[str, Any]) -> dict[str, Any]:
        names = {"from_name": tag, "to_name": _IMAGE, "type": kind}
        return {**names, **size, "value": {**value, kind: [label]}}

    if annotation.polygons:
        corners = [_percent(each, sample) for each in outlines.joined(annotation.polygons)]
        whole = region(
            _LABEL, "polygonlabels", annotation.label, {"points": corners, "closed": True}
        )
    else:
        whole = region(_LABEL, "rectanglelabels", annotation.label, _rectangle(annotation, sample))
    yield {"id": name, **whole, "score": annotation.score}
    for number, point in enumerate(annotation.points, 1):
        if point:
            x, y = _percent(point, sample)
            dot = region(
                _POINT, "keypointlabels", f"point {number}", {"x": x, "y": y, "width": 0.5}
            )
            yield {"id": f"{name}point{number}", "parentID": name, **dot}


def _rectangle(annotation: Annotation, sample: Sample) -> dict[str, float]:
    """Starts at a corner that gives no place or size over 100%, which Label Studio refuses."""
    x1, y1, x2, y2 = annotation.box
    corners = list(annotation.corners or [(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    ways = [_turned(corners[start:] + corners[:start], sample) for start in range(4)]
    values, degrees = min(ways, key=lambda way: sum(max(x - 100, 0) for x in way[0]))
    limited = (min(each, 100) for each in values)
    return dict(zip(("x", "y", "width", "height", "rotation"), (*limited, degrees), strict=True))


def _turned(corners: Polygon, sample: Sample) -> tuple[list[float], float]:
    """The first corner and the size, and the degrees that it is turned about that corner."""
    first, second, _, last = corners
    size = math.dist(first, second), math.dist(first, last)
    degrees = math.degrees(math.atan2(second[1] - first[1], second[0] - first[0]))
    return [*_percent(first, sample), *_percent(size, sample)], round(degrees % 360, 3)


def _percent(point: Point, sample: Sample) -> list[float]:
    return [round(100 * each, 4) for each in sample.fractions(point)]
