"""Writes the keys that a detector and a classifier share: the file, its size and its labels."""

import os
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from closeup import CloseupError
from closeup.configuration import sidecars
from closeup.configuration.commented import CommentedTable, written
from closeup.configuration.sidecars import Role, SavedSettings
from closeup_runtime.contract.errors import suggestion
from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Size
from closeup_server.networks import catalogue
from closeup_server.networks.exports import export
from closeup_server.networks.exports.export import Export

Loaded = TypeVar("Loaded")


@dataclass
class NetworkFile:
    """An ONNX file, with the settings that were saved beside it."""

    export: Export
    saved: SavedSettings
    folder: Path  # Of closeup.toml.

    @classmethod
    def read(cls, path: Path, role: Role, folder: Path) -> "NetworkFile":
        if not path.is_file():
            names = [*catalogue.CLASSIFIERS, *catalogue.TRANSFORMERS]
            names = (
                [*catalogue.DETECTORS, *catalogue.OPEN_VOCABULARY] if role == "detector" else names
            )
            hint = f", and no such {role} in the catalogue; {suggestion(str(path), names)}"
            raise CloseupError(f"There is no file {path}{'.' if path.suffix else hint}")
        file = export.read(path, allows_side_inputs=role == "detector")
        return cls(file, sidecars.read(path, role), folder)

    @property
    def names(self) -> list[str] | None:
        return self.export.metadata.labels or self.saved.labels

    @property
    def saved_preprocessing(self) -> dict[str, object]:
        if self.export.takes_bytes or not (self.saved.mean and self.saved.std):
            return {}
        return {"mean": list(self.saved.mean), "std": list(self.saved.std), "color_order": "rgb"}

    def load(self, at_size: Callable[[Size], Loaded], usual: list[Size]) -> Loaded:
        """Loads the network at its own size, or else at the first usual one that it runs at.

        Many transformers run only at the size that they were exported at, and don't state it.
        """
        wishes = [self.saved.size_hw, *usual] if self.saved.size_hw else usual
        height, width = self.export.size_hw or self.export.sides
        errors = []
        for size in dict.fromkeys((height or each[0], width or each[1]) for each in wishes):
            try:
                return at_size(size)
            except BuildError as error:
                errors.append(error)
        raise errors[0]

    def check_classes(self, classes: int | None) -> None:
        """Forgets the saved settings if they have another number of classes than the network."""
        if self.saved.labels and classes not in (None, len(self.saved.labels)):
            self.saved = SavedSettings()

    def add_model(self, table: CommentedTable) -> None:
        path = self._relative(self.export.path)
        # Otherwise it could pass for a catalogue name, a model on a hub or a home folder.
        is_plain = path.endswith(".onnx") and not path.lower().startswith(("~", "timm:", "hf:"))
        table.set("model", path if is_plain else f"./{path}")

    def add_size(self, table: CommentedTable, size_hw: Size) -> None:
        if self.export.size_hw:
            table.set("size", size_hw, "Height and width.")
        elif size_hw == self.saved.size_hw:
            table.set("size", size_hw, f"Height and width, from {self.saved.origin}.")
        else:
            table.guess("size", size_hw, "it runs at this size. Was it trained at another?")

    def add_labels(self, table: CommentedTable, classes: int | None, example: str) -> None:
        names = self.names
        if not names or classes not in (None, len(names)):
            count = f"its {classes}" if classes else "its"
            what = "its one class name" if classes == 1 else f"{count} class names"
            table.ask("labels", example, f"{what}, as a list or a text, JSON or YAML file.")
            return
        listed = ", ".join(map(written, names[:4])) + (", ..." if len(names) > 4 else "")
        if self.export.metadata.labels:
            table.comment(f"The file names its {len(names)} classes: {listed}")
        elif self.saved.labels_file:
            table.set("labels", f"./{self._relative(self.saved.labels_file)}", listed)
        else:
            table.set("labels", names, "From config.json.")

    def _relative(self, file: Path) -> str:
        # Links in the folders are followed, as the system will follow them before a "..".
        path = os.path.relpath(file.parent.resolve() / file.name, self.folder.resolve())
        if any(unicodedata.category(each) == "Cs" for each in path):
            raise CloseupError(
                f"The path {path!a} is not UTF-8, which TOML needs. Rename the file."
            )
        return path
