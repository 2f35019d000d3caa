"""Reads config.json and preprocessor_config.json, which Transformers and timm save with weights."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt

from closeup import CloseupError
from closeup_server.files.text import read_text
from closeup_server.graphs.graph import Size

Role = Literal["detector", "classifier"]
Parsed = TypeVar("Parsed", bound=BaseModel)
_Triple = Annotated[
    tuple[float, float, float], BeforeValidator(lambda x: x if isinstance(x, list) else [x] * 3)
]
# Transformers gives Pillow's numbers, and timm their names.
_FILTERS: dict[int | None, str] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedSettings:
    """What those files say about a network. None is what they don't say."""

    labels: list[str] | None = None
    labels_file: Path | None = None
    size_hw: Size | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    interpolation: str | None = None
    origin: str = ""  # The name of the file that gave the last four.


class _Preprocessing(BaseModel):
    size: PositiveInt | list[PositiveInt] | dict[str, PositiveInt | None] | None = Field(
        None, validation_alias=AliasChoices("size", "input_size")
    )
    crop_size: PositiveInt | dict[str, PositiveInt | None] | None = None
    do_center_crop: bool | None = None
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool = True
    mean: _Triple | None = Field(None, validation_alias=AliasChoices("image_mean", "mean"))
    std: _Triple | None = Field(None, validation_alias=AliasChoices("image_std", "std"))
    resample: int | None = None
    interpolation: Literal["nearest", "lanczos", "bilinear", "bicubic"] | None = None


class _Processor(BaseModel):
    image_processor: _Preprocessing | None = None


class _Config(BaseModel):
    architectures: list[str] | None = None
    id2label: dict[int, str] = {}
    label_names: list[str] = []
    pretrained_cfg: _Preprocessing | None = None


def read(model: Path, role: Role) -> SavedSettings:
    # Hugging Face repositories keep their exports one folder down.
    own = model.parent.resolve()
    folders = [own, own.parent] if own.name == "onnx" else [own]
    config_file, processor_file, preprocessor_file = (
        next((each / name for each in folders if (each / name).is_file()), None)
        for name in ("config.json", "processor_config.json", "preprocessor_config.json")
    )
    config = _parsed(_Config, config_file) or _Config()
    other = "Classification" if role == "detector" else "Detection"
    if any(other in each for each in config.architectures or []):
        return SavedSettings()
    names = config.label_names or [name for _, name in sorted(config.id2label.items())]
    labels = names or None, config_file if config.id2label else None
    # In Transformers' order.
    if (processor := _parsed(_Processor, processor_file)) and processor.image_processor:
        return _settings(labels, processor.image_processor, "processor_config.json")
    if said := _parsed(_Preprocessing, preprocessor_file):
        return _settings(labels, said, "preprocessor_config.json")
    if config.pretrained_cfg:
        return _settings(labels, config.pretrained_cfg, "config.json")
    return SavedSettings(*labels)


def _parsed(kind: type[Parsed], path: Path | None) -> Parsed | None:
    try:
        return kind.model_validate_json(read_text(path)) if path else None
    except (ValueError, CloseupError):
        log.warning("Leaving out %s, which is not as Transformers or timm write it.", path)
        return None


def _settings(labels: tuple[Any, Any], said: _Preprocessing, origin: str) -> SavedSettings:
    mean, std = (said.mean, said.std) if said.do_normalize else ((0, 0, 0), (1, 1, 1))
    # closeup.toml has them for pixels of 0-1.
    white = 255 * (said.rescale_factor if said.do_rescale else 1)
    means, stds = (each and tuple(round(x / white, 8) for x in each) for each in (mean, std))
    if not all(0 <= x <= 1 for x in means or ()) or not all(0 < x <= 1 for x in stds or ()):
        means = stds = None
    interpolation = said.interpolation or _FILTERS.get(said.resample)
    return SavedSettings(*labels, _size(said), means, stds, interpolation, origin)


def _size(said: _Preprocessing) -> Size | None:
    match said.crop_size if said.crop_size and said.do_center_crop is not False else said.size:
        case {"height": int(height), "width": int(width)} | [*_, int(height), int(width)]:
            return height, width
        case int(side) | {"shortest_edge": int(side)}:
            return side, side
    return None
