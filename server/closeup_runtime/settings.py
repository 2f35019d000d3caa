"""What the builder tells the two Python models about the cascade."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from closeup_runtime.routing import Route

FILE_NAME = "cascade.json"

# Both are compiled into the detector's graph, so no request can go beyond them.
LOWEST_SCORE = 0.01
MAX_OBJECTS = 300


@dataclass(frozen=True)
class ClassifierSettings:
    ensemble: str
    labels: list[str] | None  # None for raw features.
    top_k: int
    min_score: float
    route: Route


@dataclass(frozen=True)
class Settings:
    build: str
    labels: list[str]
    class_ids: list[int] | None  # Those that are reported. None is all.
    min_score: float
    class_min_scores: dict[int, float]
    classifiers: dict[str, ClassifierSettings]

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        fields = json.loads((folder / FILE_NAME).read_bytes())
        fields["class_min_scores"] = with_int_keys(fields["class_min_scores"])
        fields["classifiers"] = {
            name: ClassifierSettings(**{**each, "route": Route(**each["route"])})
            for name, each in fields["classifiers"].items()
        }
        return cls(**fields)

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(json.dumps(asdict(self), indent=2) + "\n")


def with_int_keys(scores: dict[str, float]) -> dict[int, float]:
    """JSON has made them text."""
    return {int(class_id): score for class_id, score in scores.items()}
