"""closeup.toml. docs/configuration.md describes each key."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
)

from closeup_runtime.contract.errors import suggestion
from closeup_runtime.settings import LOWEST_SCORE
from closeup_server.errors import ConfigError
from closeup_server.files.text import read_text

# These become folder and model names.
Name = Annotated[str, Field(pattern=r"^[a-z0-9_]+$", max_length=64)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(ge=0.01, allow_inf_nan=False)]
Deviation = Annotated[float, Field(gt=0, le=1)]
Threshold = Annotated[float, Field(ge=LOWEST_SCORE, le=1)]
Precision = Literal["fp32", "fp16", "int8", "bf16"]
Fit = Literal["stretch", "pad", "center_crop"]
# OpenCV's name for its resize, then Pillow's names for its own.
Interpolation = Literal["linear", "nearest", "bilinear", "bicubic", "lanczos"]
Output = Literal["softmax", "sigmoid", "probabilities", "features"]

_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
# "openvino", "tensorrt", or ONNX Runtime's name for another execution provider.
Accelerator = Annotated[
    str,
    Field(pattern=r"^\w+$"),
    AfterValidator(lambda name: name.lower().removesuffix("executionprovider")),
]


def _one_for_all(count: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value] * count)


Names = Annotated[list[str], Field(min_length=1), _one_for_all(1)]
Sides = Annotated[tuple[Positive, Positive], _one_for_all(2)]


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
    size: Sides | None = None
    classes: Names | None = None
    min_score: Threshold | None = None
    class_min_score: dict[str, Threshold] = {}
    nms_iou: Fraction = 0.45
    padding: Annotated[Literal["least", "full"] | None, _ANY_CASE] = None
    precision: Annotated[Literal["fp32", "fp16"], _ANY_CASE] = "fp32"
    accelerator: Accelerator | None = None


class ClassifierConfig(_Table):
    model: str
    labels: str | list[str] | None = None
    classes: Names | None = None
    region: tuple[Fraction, Fraction, Fraction, Fraction] = (0, 0, 1, 1)
    margin: Fraction = 0
    min_size: Annotated[int, Field(ge=0)] = 0
    size: Sides | None = None
    resize: Annotated[Fit, _ANY_CASE] = "stretch"
    interpolation: Annotated[Interpolation | None, _ANY_CASE] = None
    fill: Annotated[int, Field(ge=0, le=255)] = 0
    color_order: Annotated[Literal["rgb", "bgr"] | None, _ANY_CASE] = None
    mean: Annotated[tuple[Fraction, Fraction, Fraction], _one_for_all(3)] | None = None
    std: Annotated[tuple[Deviation, Deviation, Deviation], _one_for_all(3)] | None = None
    output: Annotated[Output | None, _ANY_CASE] = None
    output_name: str | None = None
    top_k: Positive | None = None
    min_score: Fraction | None = None
    precision: Annotated[Precision, _ANY_CASE] = "fp32"
    calibration: str | None = None
    accelerator: Accelerator | None = None

    @field_validator("region")
    @classmethod
    def _has_area(cls, region: tuple[float, ...]) -> tuple[float, ...]:
        if region[0] >= region[2] or region[1] >= region[3]:
            raise ValueError("it is [x1, y1, x2, y2], with x1 below x2 and y1 below y2")
        return region


class LimitsConfig(_Table):
    """None is the default, which for the last two follows the machine."""

    file_mib: Annotated[Amount, Field(le=1024)] | None = None
    # Beyond this, the decoded pixels outgrow a gRPC message and a 32-bit index.
    megapixels: Annotated[Amount, Field(le=512)] | None = None
    objects: Annotated[Positive, Field(le=3000)] | None = None
    crops: Positive | None = None
    crop_megapixels: Amount | None = None
    request_seconds: Amount | None = None
    stall_seconds: Annotated[Amount, Field(ge=1)] | None = None
    requests_waiting: Annotated[int, Field(ge=0, le=4096)] | None = None
    megapixels_in_flight: Positive | None = None


class Config(_Table):
    name: Name = "closeup"
    normalise_in: Annotated[Literal["network", "dali"] | None, _ANY_CASE] = None
    detector: DetectorConfig = DetectorConfig()
    classifiers: dict[Name, ClassifierConfig] = {}
    limits: LimitsConfig = LimitsConfig()


DEFAULT = Config(classifiers={"imagenet": ClassifierConfig(model="resnet18")})

_CURLY_QUOTE = re.compile("[=[,] *[\u2018\u201a\u201c\u201e]")
_SHAPES = {
    "labels": 'must be "coco", "imagenet", the path of a file, or a list of names in quotes',
    "classes": "must be a list of one or more of the detector's labels, in quotes",
    "class_min_score": "must give labels a score from 0.01 to 1, as in { person = 0.5 }",
    "size": "must be [height, width] in pixels, or one number for a square",
}


def load(path: Path) -> Config:
    text = read_text(path)
    try:
        return Config.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        hint = ' Its curly quotes must be straight ones: "' if _CURLY_QUOTE.search(text) else ""
        hint += " It holds a no-break space, which must be a plain one." if "\xa0" in text else ""
        raise ConfigError(f"{path} is not valid TOML: {error}.{hint}") from error
    except ValidationError as error:
        problems = dict.fromkeys(_describe(each) for each in error.errors())
        raise ConfigError("\n  ".join([f"{path} is not valid:", *problems])) from error


def _describe(problem: Any) -> str:
    location = [str(part) for part in problem["loc"] if part != "[key]"]
    depth = {"detector": 2, "limits": 2, "classifiers": 3}.get(location[0], 1)
    key = "".join(location[depth - 1 : depth])
    if problem["type"] == "extra_forbidden":
        tables: dict[str, type[_Table]] = {"detector": DetectorConfig, "limits": LimitsConfig}
        table = tables.get(location[0], ClassifierConfig) if location[1:] else Config
        message = f"unknown key; {suggestion(location[-1], table.model_fields)}"
    elif key in _SHAPES:
        location, message = location[:depth], _SHAPES[key]
    elif problem["type"] in ("model_type", "dict_type"):
        message = "must be a table, as in [detector] or [classifiers.NAME]"
    elif problem["type"] == "string_pattern_mismatch":
        message = "a name may hold only a-z, 0-9 and _"
    elif problem["type"] == "less_than_equal" and key in ("mean", "std"):
        location.pop()
        message = (
            "is for pixels scaled to 0-1; divide each value by 255, in both mean and std "
            "(a std of 1 becomes 0.00392157)"
        )
    elif key in ("mean", "std", "region") and problem["type"] in ("missing", "too_long"):
        location, message = location[:depth], f"must have {4 if key == 'region' else 3} numbers"
    else:
        message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(location)}: {message}"
