"""What the builder tells the Python models about the cascade."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from closeup_runtime.models import Models
from closeup_runtime.rows import Fields

FILE_NAME = "cascade.json"

# This is compiled into the detector's graph, so no request can go below it.
LOWEST_SCORE = 0.01

Size = tuple[int, int]
# The first four are a classifier's `resize`. The last two are the letterboxes of YOLOX and YOLOv5.
Fit = Literal["stretch", "pad", "pad_right", "center_crop", "top_left", "centred"]


@dataclass(frozen=True)
class Limits:
    """closeup.toml's [limits]. docs/operations.md describes them."""

    file_mib: float = 64
    megapixels: float = 128
    objects: int = 300
    crops: int = 1024
    crop_megapixels: float = 128
    request_seconds: float = 120
    stall_seconds: float = 15


@dataclass(frozen=True)
class Fitting:
    """How a part of the photo is brought to a network's input."""

    size_hw: Size
    fit: Fit
    # If set, the input may lose padding, as long as its sides are multiples of this.
    size_step: int | None = None
    # What lies outside an object's mask is filled in, as padding is.
    fills_background: bool = False

    @property
    def pads(self) -> bool:
        return self.fit not in ("stretch", "center_crop")


@dataclass(frozen=True)
class Stage:
    """A DALI pipeline that samples windows from a frame, and the network behind it."""

    name: str  # Of its ensemble.
    fitting: Fitting
    most_windows: int  # In one call.
    instances: int  # Of the network.
    # Then DALI takes a frame with one window, and not with many.
    antialiases: bool = False


@dataclass(frozen=True)
class Route:
    """Which objects a stage sees, and which part of each."""

    class_ids: list[int] | None  # None is every class.
    region: list[float]  # x1, y1, x2, y2, as fractions of the box.
    margin: float
    min_size: int
    # The part whose objects these are. None is the main detector.
    part: str | None = None
    # Where an object's points are to land, as fractions of the input. It replaces the region.
    template: list[list[float]] | None = None


@dataclass(frozen=True)
class Nms:
    """Suppression that is left to the head, since ONNX has it only for upright boxes."""

    iou: float
    across_classes: bool


@dataclass(frozen=True)
class Reader:
    """How one detector's rows are read."""

    fields: Fields = field(default_factory=Fields)
    input_hw: Size = (0, 0)  # What the prototypes cover.
    nms: Nms | None = None

    @property
    def gives_masks(self) -> bool:
        return self.fields.mask_weights > 0


@dataclass(frozen=True)
class Selection:
    """Which of a detector's objects are reported."""

    min_score: float
    class_min_scores: dict[int, float]
    class_ids: list[int] | None
    max_objects: int
    # Of two labels for one box, only the better is reported.
    drops_doubles: bool = False

    @property
    def lowest_score(self) -> float:
        return min([self.min_score, *self.class_min_scores.values()])


@dataclass(frozen=True)
class Classifier:
    route: Route
    stage: Stage
    head: str  # A key of cascade.heads.table.HEADS.
    labels: list[str] | None  # For text, the characters.
    top_k: int
    min_score: float
    # If it gives features: how many, and a digest of all that shapes them.
    features: int | None = None
    network: str | None = None


@dataclass(frozen=True)
class Part:
    """A second detector, run on the main one's objects."""

    route: Route
    stage: Stage
    labels: list[str]
    selection: Selection  # For one object.
    reader: Reader
    needs_room: bool = False


@dataclass(frozen=True)
class Tiling:
    side: int  # In the photo's pixels.
    stage: Stage
    across_classes: bool  # Boxes of two classes can be one object.


@dataclass(frozen=True)
class Detector:
    fitting: Fitting | None  # None if there is no network, and so nothing is ever found.
    labels: list[str]
    class_ids: list[int] | None  # Those that are reported. None is all.
    min_score: float
    class_min_scores: dict[int, float]
    reader: Reader = field(default_factory=Reader)
    tiling: Tiling | None = None
    # Where nothing is found, the whole photo is the one object.
    takes_the_photo: bool = False
    drops_doubles: bool = False
    # The network misses an object that fills its input.
    needs_room: bool = False


@dataclass(frozen=True)
class Settings:
    name: str
    build: str
    models: Models
    detector: Detector
    classifiers: dict[str, Classifier]
    limits: Limits
    parts: dict[str, Part] = field(default_factory=dict)
    # In the fused layout, the models of the ensemble, which here run inside the public ones.
    steps: Models | None = None

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        fields = json.loads((folder / FILE_NAME).read_bytes())
        return cls(
            fields["name"],
            fields["build"],
            Models.from_json(fields["models"]),
            Detector(**_typed(fields["detector"])),
            {name: Classifier(**_typed(each)) for name, each in fields["classifiers"].items()},
            Limits(**fields["limits"]),
            {name: Part(**_typed(each)) for name, each in fields["parts"].items()},
            fields["steps"] and Models.from_json(fields["steps"]),
        )

    def write(self, folder: Path) -> None:
        records = {"models": self.models.to_json(), "steps": self.steps and self.steps.to_json()}
        fields = asdict(self) | records
        (folder / FILE_NAME).write_text(json.dumps(fields, indent=2) + "\n")

    @property
    def gives_masks(self) -> bool:
        readers = [self.detector.reader, *(each.reader for each in self.parts.values())]
        return any(each.gives_masks for each in readers)

    def labels_of(self, route: Route) -> list[str]:
        """Of the objects that a route chooses among."""
        return self.parts[route.part].labels if route.part else self.detector.labels


# What JSON doesn't keep, by the name of the field.
_TYPES: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("size_hw", "input_hw", "prototypes_hw"), tuple),
    "class_min_scores": lambda scores: {int(key): each for key, each in scores.items()},
    "fields": lambda fields: Fields(**_typed(fields)),
    "fitting": lambda fields: Fitting(**_typed(fields)),
    "nms": lambda fields: Nms(**fields),
    "reader": lambda fields: Reader(**_typed(fields)),
    "route": lambda fields: Route(**fields),
    "selection": lambda fields: Selection(**_typed(fields)),
    "stage": lambda fields: Stage(**_typed(fields)),
    "tiling": lambda fields: Tiling(**_typed(fields)),
}


def _typed(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: _TYPES[key](x) if x and key in _TYPES else x for key, x in fields.items()}
