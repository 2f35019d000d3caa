"""closeup.toml. docs/configuration.md describes each key."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
)

from closeup_runtime.errors import suggestion
from closeup_runtime.settings import LOWEST_SCORE
from closeup_server.errors import ConfigError
from closeup_server.text_files import read_text

# These become folder and model names.
Name = Annotated[str, Field(pattern=r"^[a-z0-9_]+$", max_length=64)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(gt=0)]
Deviation = Annotated[float, Field(gt=0, le=1)]
_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Precision = Literal["fp32", "int8", "bf16"]
Accelerator = Literal["openvino"]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: object) -> object:
        """Pydantic would read them as 0 and 1."""
        if isinstance(value, bool):
            raise ValueError("true and false are not valid here")
        return value


class DetectorConfig(_Table):
    # None is the default detector, which alone may be replaced by the fallback.
    model: str | None = None
    family: Annotated[str, StringConstraints(to_lower=True)] | None = None
    labels: str | list[str] | None = None
    min_score: Annotated[float, Field(ge=LOWEST_SCORE, le=1)] | None = None
    nms_iou: Fraction = 0.45
    padding: Annotated[Literal["least", "full"] | None, _ANY_CASE] = None


class ClassifierConfig(_Table):
    model: str
    labels: str | list[str] | None = None
    size: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None
    mean: Annotated[list[Fraction], Field(min_length=3, max_length=3)] | None = None
    std: Annotated[list[Deviation], Field(min_length=3, max_length=3)] | None = None
    margin: Fraction = 0
    top_k: Positive = 1
    min_score: Fraction = 0
    precision: Annotated[Precision, _ANY_CASE] = "fp32"
    calibration: str | None = None
    accelerator: Annotated[Accelerator | None, _ANY_CASE] = None


class Config(_Table):
    name: Name = "closeup"
    normalise_in: Annotated[Literal["network", "dali"] | None, _ANY_CASE] = None
    detector: DetectorConfig = DetectorConfig()
    classifiers: dict[Name, ClassifierConfig] = {}


DEFAULT = Config(classifiers={"imagenet": ClassifierConfig(model="resnet18")})


def load(path: Path) -> Config:
    try:
        return Config.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        problems = dict.fromkeys(_describe(each) for each in error.errors())
        raise ConfigError("\n  ".join([f"{path} is not valid:", *problems])) from error


def _describe(problem: Any) -> str:
    location = [str(part) for part in problem["loc"] if part != "[key]"]
    if problem["type"] == "extra_forbidden":
        table = (Config, DetectorConfig, ClassifierConfig)[len(location) - 1]
        message = f"unknown key; {suggestion(location[-1], table.model_fields)}"
    elif problem["type"] in ("model_type", "dict_type"):
        message = "must be a table, as in [detector] or [classifiers.NAME]"
    elif problem["type"] == "string_pattern_mismatch":
        message = "a name may hold only a-z, 0-9 and _"
    elif "labels" in location[1:]:
        location = location[: location.index("labels", 1) + 1]
        message = 'must be "coco", the path of a text file, or a list of names in quotes'
    elif problem["type"] == "less_than_equal" and location[2:3] in (["mean"], ["std"]):
        location.pop()
        message = "is for pixels scaled to 0-1; divide each value by 255"
    else:
        message = problem["msg"]
    return f"{'.'.join(location)}: {message}"
