"""What the builder tells the Python models about the cascade."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from closeup_runtime.models import Models

FILE_NAME = "cascade.json"

# This is compiled into the detector's graph, so no request can go below it.
LOWEST_SCORE = 0.01

# Marks a field that the first release lacked. At its default, a build's digest leaves it out.
ADDED = {"added": True}

Size = tuple[int, int]
# The first three are a classifier's `resize`. The last two are the letterboxes of YOLOX and YOLOv5.
Fit = Literal["stretch", "pad", "center_crop", "top_left", "centred"]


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

    @property
    def pads(self) -> bool:
        return self.fit not in ("stretch", "center_crop")


@dataclass(frozen=True)
class Stage:
    """A DALI model that samples windows from a frame, and the network behind it."""

    ensemble: str
    fitting: Fitting
    most_windows: int  # In one call.
    instances: int  # Of the network.


@dataclass(frozen=True)
class Route:
    """Which objects a stage sees, and which part of each."""

    class_ids: list[int] | None  # None is every class.
    region: list[float]  # x1, y1, x2, y2, as fractions of the box.
    margin: float
    min_size: int


@dataclass(frozen=True)
class Classifier:
    route: Route
    stage: Stage
    head: str  # A key of cascade.heads.table.HEADS.
    labels: list[str] | None
    top_k: int
    min_score: float


@dataclass(frozen=True)
class Detector:
    fitting: Fitting
    labels: list[str]
    class_ids: list[int] | None  # Those that are reported. None is all.
    min_score: float
    class_min_scores: dict[int, float]


@dataclass(frozen=True)
class Settings:
    name: str
    build: str
    models: Models
    detector: Detector
    classifiers: dict[str, Classifier]
    limits: Limits

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        fields = json.loads((folder / FILE_NAME).read_bytes())
        return cls(
            fields["name"],
            fields["build"],
            Models.from_json(fields["models"]),
            _detector(**fields["detector"]),
            {name: _classifier(**each) for name, each in fields["classifiers"].items()},
            Limits(**fields["limits"]),
        )

    def write(self, folder: Path) -> None:
        fields = {**asdict(self), "models": self.models.to_json()}
        (folder / FILE_NAME).write_text(json.dumps(fields, indent=2) + "\n")


def _detector(fitting: Any, class_min_scores: Any, **others: Any) -> Detector:
    by_id = {int(class_id): score for class_id, score in class_min_scores.items()}
    return Detector(_fitting(**fitting), class_min_scores=by_id, **others)


def _classifier(route: Any, stage: Any, **others: Any) -> Classifier:
    fitting = _fitting(**stage.pop("fitting"))
    return Classifier(Route(**route), Stage(fitting=fitting, **stage), **others)


def _fitting(size_hw: Any, **others: Any) -> Fitting:
    return Fitting(tuple(size_hw), **others)
