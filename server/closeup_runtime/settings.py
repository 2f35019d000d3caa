"""What the builder tells the two Python models about the cascade."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

FILE_NAME = "cascade.json"

# Both are compiled into the detector's graph, so no request can go beyond them.
LOWEST_SCORE = 0.01
MAX_OBJECTS = 300


@dataclass(frozen=True)
class ClassifierSettings:
    ensemble: str
    labels: list[str]
    top_k: int
    min_score: float
    margin: float


@dataclass(frozen=True)
class Settings:
    build: str
    labels: list[str]
    min_score: float
    classifiers: dict[str, ClassifierSettings]

    @classmethod
    def read(cls, folder: Path) -> "Settings":
        fields = json.loads((folder / FILE_NAME).read_bytes())
        classifiers = fields.pop("classifiers")
        return cls(
            classifiers={name: ClassifierSettings(**each) for name, each in classifiers.items()},
            **fields,
        )

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(json.dumps(asdict(self), indent=2) + "\n")
