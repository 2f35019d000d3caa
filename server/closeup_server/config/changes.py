"""What the command line changes in a configuration."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from closeup_server.config.schema import Config
from closeup_server.errors import ConfigError


class Changes(NamedTuple):
    examples: Path | None = None
    names: list[str] | None = None
    detector: str | None = None
    find: list[str] | None = None  # The names for an open-vocabulary detector.
    tiles: int | None = None
    file_mib: float | None = None
    # The detector's labels that the new classifiers see. Whole examples are cropped to them.
    classes: list[str] | None = None
    # No classifier will be asked, so the default one need not be loaded.
    detects_only: bool = False
    # A model that gives features, or a classifier that does. True is any that is there already.
    features: str | bool = False

    @property
    def classifiers(self) -> dict[str, dict[str, Any]]:
        """Each is called after its flag."""
        # A path in a file starts from that file's folder, and this one from the working folder.
        keys = {"examples": self.examples and str(self.examples.absolute()), "names": self.names}
        tables = {x: {x: value, "classes": self.classes} for x, value in keys.items() if value}
        model = "siglip-base" if self.features is True else self.features
        return tables | ({"features": {"model": model, "output": "features"}} if model else {})

    def applied_to(self, config: Config) -> Config:
        tables = {key: getattr(config, key) for key in config.model_fields_set}
        if self.file_mib is not None:
            limits = config.limits.model_dump(exclude_unset=True)
            tables["limits"] = limits | {"file_mib": self.file_mib}
        tables["classifiers"] = dict(config.classifiers)
        keys = {"model": self.detector, "names": self.find, "tiles": self.tiles}
        if given := {key: value for key, value in keys.items() if value is not None}:
            tables["detector"] = config.detector.model_dump(mode="json", exclude_unset=True) | given
        giving = [name for name, each in config.classifiers.items() if each.output == "features"]
        for name, table in self.classifiers.items():
            if name == "features" and giving and self.features in (True, *giving):
                continue
            if name in config.classifiers:
                raise ConfigError(
                    f"--{name} adds [classifiers.{name}], which --config has already."
                )
            tables["classifiers"][name] = table
        try:
            return Config.model_validate(tables)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"][:2]))
            message = problem["msg"].removeprefix("Value error, ")
            raise ConfigError(f"These flags make {where} invalid: {message}") from error
