"""What the builder tells the Python models about the cascade."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from closeup_runtime.cascade.routing import Route

FILE_NAME = "cascade.json"

# This is compiled into the detector's graph, so no request can go below it.
LOWEST_SCORE = 0.01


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
class ClassifierSettings:
    ensemble: str
    labels: list[str] | None  # None for raw features.
    top_k: int
    min_score: float
    route: Route


@dataclass(frozen=True)
class Settings:
    name: str
    build: str
    inner_models: list[str]  # Each after those that it calls.
    labels: list[str]
    class_ids: list[int] | None  # Those that are reported. None is all.
    min_score: float
    class_min_scores: dict[int, float]
    classifiers: dict[str, ClassifierSettings]
    limits: Limits

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        fields = json.loads((folder / FILE_NAME).read_bytes())
        fields["class_min_scores"] = with_int_keys(fields["class_min_scores"])
        fields["classifiers"] = {
            name: ClassifierSettings(**{**each, "route": Route(**each["route"])})
            for name, each in fields["classifiers"].items()
        }
        fields["limits"] = Limits(**fields["limits"])
        return cls(**fields)

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(json.dumps(asdict(self), indent=2) + "\n")


def with_int_keys(scores: dict[str, float]) -> dict[int, float]:
    """JSON has made them text."""
    return {int(class_id): score for class_id, score in scores.items()}
