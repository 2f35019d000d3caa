"""Puts other settings into the user's closeup.toml, and keeps its comments and order."""

import os
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from closeup._jobs.reads import HUB_PREFIX, PATH_KEYS
from closeup.tuning.report import FP32, Setting
from closeup_server import config
from closeup_server.files import folders
from closeup_server.files.text import read_text
from closeup_server.plan import cascade_plan
from closeup_server.plan.cascade_plan import Plan

_MEASURED = {"model", "size", "precision", "accelerator", "calibration", "padding"}


class ConfigFile:
    """A closeup.toml, in which a network goes by its table's name, such as "classifiers.colour"."""

    def __init__(self, source: Path | None, out: Path, calibration: Path) -> None:
        self.source, self.out, self.calibration = source, out, calibration
        self._folder = out.parent.resolve()
        if source:
            config.load(source)
        document = tomlkit.parse(read_text(source) if source else config.DEFAULT_TEXT)
        if source and source.parent.resolve() != self._folder:
            for _, table in _tables(document):
                self._move_paths(table, source.parent)
        self._text = tomlkit.dumps(document)
        self._config = config.Config.model_validate(tomllib.loads(self._text))

    def text(self, settings: Mapping[str, Setting], layout: config.Layout | None = None) -> str:
        document = tomlkit.parse(self._text)
        if layout and layout != str(document.get("layout", "ensemble")).lower():
            document["layout"] = layout
        changes = {name: self._keys(name, each) for name, each in settings.items()}
        own = self.settings()
        if "detector" in own.keys() - changes.keys():
            others = (own | dict(settings)).items()
            if _trims_by_default(own.items()) != _trims_by_default(others):
                # Or a classifier's new precision would change the detector, unmeasured.
                changes["detector"] = {"padding": _padding(own["detector"])}
        if "detector" in changes and "detector" not in document:
            document["detector"] = tomlkit.table()
        for name, table in _tables(document):
            _update(table, changes.get(name, {}))
        return tomlkit.dumps(document)

    def plan(
        self,
        settings: Mapping[str, Setting],
        only: Collection[str] = (),
        layout: config.Layout | None = None,
    ) -> Plan:
        """Plans it with these settings, and otherwise FP32. `only` picks parts and classifiers."""
        every = {**dict.fromkeys(self.networks(), FP32), **settings}
        tables = tomllib.loads(self.text(every, layout))
        for group in ("parts", "classifiers") if only else ():
            kept = {x: y for x, y in tables.get(group, {}).items() if f"{group}.{x}" in only}
            tables[group] = kept
        changed = config.Config.model_validate(tables)
        return cascade_plan.make(changed, self._folder, "cpu", allow_fallback=False)

    def networks(self) -> dict[str, config.ExecutionConfig]:
        read = self._config
        main: dict[str, config.ExecutionConfig] = {}
        if not read.detector.is_none:
            main["detector"] = read.detector
        groups = (("parts", read.parts), ("classifiers", read.classifiers))
        return main | {f"{x}.{name}": each for x, tables in groups for name, each in tables.items()}

    def settings(self) -> dict[str, Setting]:
        """The settings that the file has."""
        own = {name: Setting(x.precision, x.accelerator) for name, x in self.networks().items()}
        if "detector" in own:
            padding = self._config.detector.padding
            trims = padding == "least" if padding else _trims_by_default(own.items())
            own["detector"] = own["detector"]._replace(trims_padding=trims)
        return own

    def edited_since(self, earlier: "ConfigFile") -> set[str]:
        """The networks that are no longer those that were measured, and "layout" if it changed."""

        def measured(file: ConfigFile) -> dict[str, object]:
            tables = {x: y.model_dump(include=_MEASURED) for x, y in file.networks().items()}
            return {**tables, "layout": file._config.layout}

        then, now = measured(earlier), measured(self)
        return {name for name in then if name not in now or now[name] != then[name]}

    def _keys(self, name: str, setting: Setting) -> dict[str, str | None]:
        is_int8 = setting.precision == "int8"
        keys = {
            "precision": None if setting.precision == "fp32" else setting.precision,
            "accelerator": setting.accelerator,
            "calibration": self._calibration_key() if is_int8 else None,
        }
        # Always stated, since its default follows the classifiers' precision.
        padding = {"padding": _padding(setting)}
        return keys | padding if name == "detector" else keys

    def _move_paths(self, table: Any, start: Path) -> None:
        for key in (key for key in PATH_KEYS if isinstance(table.get(key), str)):
            prefix = found[0] if (found := HUB_PREFIX.match(table[key])) else ""
            path = folders.typed(table[key].removeprefix(prefix))
            exists = Path.is_dir if prefix or key in ("examples", "calibration") else Path.is_file
            if not path.is_absolute() and exists(start / path):
                table[key] = prefix + self._relative(start / path)

    def _calibration_key(self) -> str:
        """The photos' path. One elsewhere that was given in full stays so: the file may move."""
        relative = self._relative(self.calibration)
        is_elsewhere = self.calibration.is_absolute() and relative.startswith("..")
        return str(self.calibration) if is_elsewhere else relative

    def _relative(self, path: Path) -> str:
        relative = os.path.relpath(path.parent.resolve() / path.name, self._folder)
        # Or it could be taken for a home folder, or for a name in the catalogue.
        return relative if relative.startswith("..") else f"./{relative}"


def _padding(setting: Setting) -> str:
    return "least" if setting.trims_padding else "full"


def _trims_by_default(settings: Iterable[tuple[str, Setting]]) -> bool:
    classifiers = (each for name, each in settings if name.startswith("classifiers."))
    return any(each.precision not in ("fp32", "fp16") for each in classifiers)


def _tables(document: Any) -> Iterator[tuple[str, Any]]:
    if "detector" in document:
        yield "detector", document["detector"]
    for group in ("parts", "classifiers"):
        for name in document.get(group, {}):
            yield f"{group}.{name}", document[group][name]


def _update(table: Any, keys: Mapping[str, str | None]) -> None:
    # The comments and blank lines at a table's end belong to the next one.
    body, tail = table.value.body if isinstance(table, Table) else [], []
    while body and body[-1][0] is None:
        tail.append(body.pop())
    for key, value in keys.items():
        if value is not None:
            table[key] = value
        elif key in table and (comment := table.pop(key).trivia.comment):
            tail.append((None, tomlkit.comment(comment.lstrip("# "))))
    body.extend(reversed(tail))
