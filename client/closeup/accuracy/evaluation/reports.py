"""The results of an evaluation."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from closeup._outputs.csv_rows import spreadsheet_text
from closeup._outputs.json_file import write_json
from closeup._text import align
from closeup.accuracy.truth.left_out import LeftOut, counted
from closeup_runtime.tensors import Array

_NO_ANSWER = "(no answer)"
_MOST_COLUMNS_PRINTED = 10


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix: a row for each true class, and a column for each answer."""

    rows: list[str]
    columns: list[str]  # The rows' classes, then any others that were answered.
    counts: Array

    @classmethod
    def of(cls, pairs: Counter[tuple[int | None, int | None]], labels: list[str]) -> "Confusion":
        """Builds it from the count of each true class with each answer. None is no answer."""
        in_order = [*range(len(labels)), None]
        true, given = ({pair[side] for pair in pairs} for side in (0, 1))
        rows = [each for each in in_order if each in true]
        columns = rows + [each for each in in_order if each in given - true]
        counts = np.array([[pairs[row, column] for column in columns] for row in rows])
        names = [_NO_ANSWER if each is None else labels[each] for each in columns]
        return cls(names[: len(rows)], names, counts)

    def table(self) -> list[list[str]]:
        """The matrix if it fits a terminal, and otherwise each class's commonest mistake."""
        if len(self.columns) <= _MOST_COLUMNS_PRINTED:
            return self._matrix()
        table = [["class", "right", "most often taken for"]]
        for number, counts in enumerate(self.counts):
            wrong = np.where(np.arange(len(counts)) == number, 0, counts)
            mistake = f"{self.columns[wrong.argmax()]} ({wrong.max()})" if wrong.any() else ""
            table.append([self.rows[number], f"{counts[number]} of {counts.sum()}", mistake])
        return table

    def write_csv(self, path: Path) -> None:
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(map(spreadsheet_text, row) for row in self._matrix())

    def _matrix(self) -> list[list[str]]:
        body = ([name, *map(str, each)] for name, each in zip(self.rows, self.counts, strict=True))
        return [["true \\ answer", *self.columns], *body]


@dataclass(frozen=True)
class ClassifierReport:
    """A classifier's accuracy, in percent. `closeup eval` prints its text."""

    classifier: str
    labels: list[str]
    crops: int
    top_1: float
    top_5: float
    confusion: Confusion
    left_out: LeftOut
    ok: bool
    """Whether every crop could be read."""

    def __str__(self) -> str:
        present = sum(each != _NO_ANSWER for each in self.confusion.rows)
        sizes = f"{counted(self.crops, 'crop')}, {present} of {counted(len(self.labels), 'class')}"
        summary = [["top-1", f"{self.top_1:.1f}%"], ["top-5", f"{self.top_5:.1f}%"]]
        figures = align(summary if len(self.labels) > 5 else summary[:1])
        matrix = align(self.confusion.table())
        return "\n".join([*matrix, "", sizes, *self.left_out.lines(), *figures])

    def write_json(self, path: Path) -> None:
        sizes = {"classifier": self.classifier, "crops": self.crops}
        figures = {"top-1": self.top_1, "top-5": self.top_5, "left_out": self.left_out.to_json()}
        matrix = vars(self.confusion) | {"counts": self.confusion.counts.tolist()}
        write_json(path, {**sizes, **figures, "confusion": matrix})


class MaskFigures(NamedTuple):
    """The same figures as for the boxes, with masks compared in their place."""

    summary: dict[str, float | None]
    classes: dict[str, float]


@dataclass(frozen=True)
class DetectorReport:
    """A detector's accuracy by COCO's measure, in percent. `closeup eval` prints its text."""

    build: str
    photos: int
    unlabelled_photos: int
    boxes: Counter[str]
    """The labelled ones of each class."""
    summary: dict[str, float | None]
    """The "mAP", "AP50", "AP75", "mAP small" and so on. It is None for a size without boxes."""
    classes: dict[str, float]
    """Each class's AP."""
    left_out: LeftOut
    ok: bool
    """Whether every photo could be read, and fits its labels."""
    masks: MaskFigures | None = None
    """None unless both the detector and the labels have masks."""

    def __str__(self) -> str:
        rows = [[name, f"{ap:.1f}", str(self.boxes[name])] for name, ap in self.classes.items()]
        sizes = {"photo": self.photos, "box": self.boxes.total(), "class": len(self.classes)}
        table = [["class", "AP", "boxes"], *rows]
        summary = [[name, f"{x:.1f}"] for name, x in self.summary.items() if x is not None]
        if masks := self.masks:
            for row in rows:
                row.insert(2, f"{masks.classes[row[0]]:.1f}")
            table[0].insert(2, "mask AP")
            summary += (
                [f"mask {x}", f"{y:.1f}"] for x, y in masks.summary.items() if y is not None
            )
        lines = [*align(table), ""]
        lines.append(", ".join(counted(count, noun) for noun, count in sizes.items()))
        if self.unlabelled_photos:
            share = f"{self.unlabelled_photos} of the {self.photos} photos"
            lines.append(f"Unlabelled: {share}, taken to show no objects")
        return "\n".join([*lines, *self.left_out.lines(), *align(summary)])

    def write_json(self, path: Path) -> None:
        sizes = {key: getattr(self, key) for key in ("build", "photos", "unlabelled_photos")}
        figures = {"boxes": self.boxes.total(), **self.summary, "classes": self.classes}
        masks = {"masks": {**x.summary, "classes": x.classes}} if (x := self.masks) else {}
        write_json(path, {**sizes, **figures, **masks, "left_out": self.left_out.to_json()})
