"""The tables and keys of closeup.toml."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from closeup_runtime.settings import LOWEST_SCORE

# These become folder and model names.
Name = Annotated[str, Field(pattern=r"^[a-z0-9_]+$", max_length=64)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(ge=0.01, allow_inf_nan=False)]
Deviation = Annotated[float, Field(gt=0, le=1)]
Threshold = Annotated[float, Field(ge=LOWEST_SCORE, le=1)]
Precision = Literal["fp32", "fp16", "int8", "bf16"]
Layout = Literal["ensemble", "fused"]
Fit = Literal["stretch", "pad", "pad_right", "center_crop"]
# OpenCV's name for its resize, then Pillow's names for its own.
Interpolation = Literal["linear", "nearest", "bilinear", "bicubic", "lanczos"]
Output = Literal["softmax", "sigmoid", "probabilities", "features", "text"]

# The keys that give a classifier its classes without training, each with its usual model.
_UNTRAINED = {"examples": "dinov2-small", "names": "siglip-base"}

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
ColorOrder = Annotated[Literal["rgb", "bgr"] | None, _ANY_CASE]
Means = Annotated[tuple[Fraction, Fraction, Fraction], _one_for_all(3)]
Deviations = Annotated[tuple[Deviation, Deviation, Deviation], _one_for_all(3)]
Template = Annotated[list[tuple[Fraction, Fraction]], Field(min_length=2)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: object, info: ValidationInfo) -> object:
        """Pydantic would read them as 0 and 1."""
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and kind not in (bool, bool | None):
            raise ValueError("true and false are not valid here")
        return value


class ExecutionConfig(Table):
    """How any network runs."""

    precision: Annotated[Precision, _ANY_CASE] = "fp32"
    calibration: str | None = None
    accelerator: Accelerator | None = None


class BoxesConfig(ExecutionConfig):
    """What [detector] and [parts.NAME] share."""

    # None is the default detector, which alone may be replaced by the fallback.
    model: str | None = None
    family: Annotated[str, StringConstraints(to_lower=True)] | None = None
    decoder: str | None = None
    labels: str | list[str] | None = None
    names: Names | None = None
    prompt: str | None = None
    size: Sides | None = None
    resize: Annotated[Literal["stretch", "pad", "pad_corner"] | None, _ANY_CASE] = None
    color_order: ColorOrder = None
    mean: Means | None = None
    std: Deviations | None = None
    box_units: Annotated[Literal["pixels", "fractions"] | None, _ANY_CASE] = None
    points: Annotated[int, Field(ge=0)] | None = None
    classes: Names | None = None
    min_score: Threshold | None = None
    class_min_score: dict[str, Threshold] = {}
    nms: Annotated[Literal["distinct", "per_class", "all_classes"], _ANY_CASE] = "distinct"
    nms_iou: Fraction = 0.45
    # None serves them wherever it can.
    masks: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_model(cls, keys: object) -> object:
        if isinstance(keys, dict) and "names" in keys:
            return {"model": "owlvit-base", **keys}
        if isinstance(keys, dict) and "prompt" in keys:
            raise ValueError("prompt needs names")
        return keys


class RegionConfig(Table):
    """Which part of an object a classifier or a part's detector sees."""

    region: tuple[Fraction, Fraction, Fraction, Fraction] = (0, 0, 1, 1)
    margin: Fraction = 0
    min_size: Annotated[int, Field(ge=0)] = 0

    @field_validator("region")
    @classmethod
    def _has_area(cls, region: tuple[float, ...]) -> tuple[float, ...]:
        if region[0] >= region[2] or region[1] >= region[3]:
            raise ValueError("it is [x1, y1, x2, y2], with x1 below x2 and y1 below y2")
        return region


class DetectorConfig(BoxesConfig):
    padding: Annotated[Literal["least", "full"] | None, _ANY_CASE] = None
    tiles: Annotated[int, Field(ge=32)] | None = None
    if_empty: Annotated[Literal["photo"] | None, _ANY_CASE] = None

    @property
    def is_none(self) -> bool:
        return (self.model or "").lower() == "none"

    @model_validator(mode="after")
    def _none_stands_alone(self) -> Self:
        if self.is_none and (others := sorted(self.model_fields_set - {"model"})):
            raise ValueError(f'{others[0]} can\'t go with model = "none"')
        return self


class PartConfig(RegionConfig, BoxesConfig):
    model: str
    of: Names | None = None
    max_objects: Positive | None = None


class ClassifierConfig(RegionConfig, ExecutionConfig):
    model: str
    labels: str | list[str] | None = None
    examples: str | None = None
    unknown: bool = True
    names: list[str] | None = None
    prompt: str | None = None
    part: str | None = None
    classes: Names | None = None
    align: Annotated[Literal["corners", "face"] | Template | None, _ANY_CASE] = None
    size: Sides | None = None
    resize: Annotated[Fit | None, _ANY_CASE] = None
    interpolation: Annotated[Interpolation | None, _ANY_CASE] = None
    background: Annotated[Literal["keep", "fill"], _ANY_CASE] = "keep"
    fill: Annotated[int, Field(ge=0, le=255)] | None = None
    color_order: ColorOrder = None
    mean: Means | None = None
    std: Deviations | None = None
    output: Annotated[Output | None, _ANY_CASE] = None
    output_name: str | None = None
    top_k: Positive | None = None
    min_score: Fraction | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_model(cls, keys: object) -> object:
        for key, model in _UNTRAINED.items():
            if isinstance(keys, dict) and key in keys:
                return {"model": model, **keys}
        return keys

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        given = self.model_fields_set
        naming = [key for key in (*_UNTRAINED, "labels") if getattr(self, key) is not None]
        if len(naming) > 1:
            raise ValueError(f"{naming[0]} and {naming[1]} both name the classes; keep one")
        for key, needed in (("unknown", _UNTRAINED), ("prompt", ["names"])):
            if key in given and not any(each in naming for each in needed):
                raise ValueError(f"{key} needs {' or '.join(needed)}")
        if "examples" in naming and self.output:
            raise ValueError("output can't go with examples")
        if "names" in naming and self.output not in (None, "softmax", "sigmoid"):
            raise ValueError('with names, output is "softmax" or "sigmoid"')
        return self


class LimitsConfig(Table):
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


class Config(Table):
    name: Name = "closeup"
    layout: Annotated[Layout | None, _ANY_CASE] = None
    normalise_in: Annotated[Literal["network", "dali"] | None, _ANY_CASE] = None
    detector: DetectorConfig = DetectorConfig()
    parts: dict[Name, PartConfig] = {}
    classifiers: dict[Name, ClassifierConfig] = {}
    limits: LimitsConfig = LimitsConfig()

    @model_validator(mode="after")
    def _tables_go_together(self) -> Self:
        for name in self.parts.keys() & self.classifiers.keys():
            raise ValueError(f"parts.{name} and classifiers.{name} need different names")
        if self.detector.is_none and not (self.parts or self.classifiers):
            raise ValueError('with detector.model = "none", it needs a [classifiers.NAME]')
        return self
