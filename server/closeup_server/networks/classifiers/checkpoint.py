"""A Transformers model as its own JSON files describe it. None of its code is ever run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, PositiveFloat, PositiveInt, ValidationError

from closeup_server.config import Interpolation
from closeup_server.errors import BuildError
from closeup_server.files.text import read_text, trimmed
from closeup_server.graphs.encoder import ACTIVATIONS
from closeup_server.graphs.graph import Size
from closeup_server.graphs.transformers import Architecture, Family
from closeup_server.networks.hub_repository import HubRepository
from closeup_server.networks.vocabulary import Vocabulary

PREFIX = "hf:"
# A graph is one protobuf message.
_MOST_WEIGHTS = 2**31 // 4
# By Pillow's numbers. Its box and Hamming filters are nearest to its bilinear one.
_FILTERS: dict[int, Interpolation] = {0: "nearest", 1: "lanczos", 3: "bicubic"}
_EXPORT = "Export it with `optimum-cli export onnx`, and give that file as the model."
_TIMM = 'For a timm model, install the [timm] extra and write "timm:hf-hub:NAME".'
# The families that each kind of table takes, with their names in prose.
CLASSIFIERS: dict[Family, str] = {"vit": "ViT", "dinov2": "DINOv2", "siglip": "SigLIP"}
DETECTORS: dict[Family, str] = {"owlvit": "OWL-ViT"}
# Transformers' defaults: the epsilon of a layer normalisation, and the activation.
_USUAL: dict[Family, tuple[float, str]] = {
    "vit": (1e-12, "gelu"),
    "dinov2": (1e-6, "gelu"),
    "siglip": (1e-6, "gelu_pytorch_tanh"),
    "owlvit": (1e-5, "quick_gelu"),
}
_OWL_VIT_TEXT = {"num_attention_heads": 8, "hidden_size": 512}

Settings = TypeVar("Settings", bound=BaseModel)
Triple = Annotated[
    tuple[float, float, float], BeforeValidator(lambda x: x if isinstance(x, list) else [x] * 3)
]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    weights: Path
    architecture: Architecture
    size_hw: Size
    mean: tuple[float, ...]
    std: tuple[float, ...]
    interpolation: Interpolation
    labels: list[str] | None = None
    problem: str | None = None
    # SigLIP's or OWL-ViT's text side. Only `names` needs it, so it is fetched on demand.
    text: Architecture | None = None
    vocabulary: Callable[[], Vocabulary] | None = None


class _Tower(BaseModel):
    """A file leaves out what equals Transformers' default. None is one that goes by the family."""

    num_attention_heads: PositiveInt = 12
    hidden_size: PositiveInt = 768
    num_hidden_layers: PositiveInt = 12
    intermediate_size: PositiveInt | None = None
    layer_norm_eps: PositiveFloat | None = None
    hidden_act: str | None = None
    num_channels: int = 3
    use_swiglu_ffn: bool = False


class _Kind(BaseModel):
    """It is read first, since other architectures give the keys below other types."""

    model_type: str = "timm"
    auto_map: dict[str, Any] = {}


class _Config(_Tower):
    vision_config: _Tower | None = None
    text_config: _Tower | None = None
    id2label: dict[int, str] = {}
    problem_type: str | None = None


class _Preprocessing(BaseModel):
    size: PositiveInt | tuple[PositiveInt, PositiveInt] | dict[str, PositiveInt | None] = 224
    crop_size: PositiveInt | dict[str, PositiveInt | None] | None = None
    do_center_crop: bool | None = None
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool = True
    image_mean: Triple = (0.5, 0.5, 0.5)
    image_std: Triple = (0.5, 0.5, 0.5)
    resample: Literal[0, 1, 2, 3, 4, 5] = 2


class _Processor(BaseModel):
    image_processor: _Preprocessing | None = None


class _Tokenizer(BaseModel):
    pad_token: Annotated[str, BeforeValidator(lambda x: x["content"] if isinstance(x, dict) else x)]


def read(
    table: str, name: str, base: Path, families: dict[Family, str] = CLASSIFIERS
) -> Checkpoint:
    """Refuses what it can't build before it downloads the weights."""
    repository = HubRepository(f"{table}.model", name, base)
    where = f"{table}.model: {repository.name}"

    def needed(file_name: str, remedy: str = "") -> Path:
        if path := repository.file(file_name):
            return path
        raise BuildError(f"{where} has no {file_name}. {remedy}".strip())

    def vocabulary() -> Vocabulary:
        padding = _parsed(_Tokenizer, needed("tokenizer_config.json")).pad_token
        if family == "owlvit" and not repository.file("tokenizer.json", is_optional=True):
            remedy = "Nor has it a tokenizer.json. Save its processor beside it."
            return Vocabulary(needed("vocab.json", remedy), padding, needed("merges.txt", remedy))
        return Vocabulary(needed("tokenizer.json"), padding)

    config_file = needed("config.json", "So it is no Transformers model.")
    kind = _parsed(_Kind, config_file)
    family, has_text = _family(where, kind, families), kind.model_type in ("siglip", "owlvit")
    config = _parsed(_Config, config_file)
    image = (config.vision_config or _Tower()) if has_text else config
    architecture = _architecture(where, family, image)
    # Transformers' order. A model that is saved again keeps its old preprocessor_config.json.
    path = repository.file("processor_config.json", is_optional=True)
    preprocessing = _parsed(_Processor, path).image_processor if path else None
    if preprocessing is None:
        remedy = "Nor has it a processor_config.json with an image_processor."
        preprocessing = _parsed(_Preprocessing, needed("preprocessor_config.json", remedy))
    labels = [config.id2label.get(class_id, "") for class_id in range(len(config.id2label))]
    return Checkpoint(
        name=repository.name,
        weights=needed(
            "model.safetensors",
            "Closeup reads no other weights, since a pickle can run code. "
            "Save the model again with `save_pretrained`, in one file.",
        ),
        architecture=architecture,
        size_hw=_size(preprocessing),
        **_normalisation(preprocessing),
        interpolation=_FILTERS.get(preprocessing.resample, "bilinear"),
        labels=labels if labels and all(map(trimmed, labels)) else None,
        problem=config.problem_type,
        text=_architecture(where, family, _text_tower(family, config)) if has_text else None,
        vocabulary=vocabulary,
    )


def _parsed(kind: type[Settings], path: Path) -> Settings:
    try:
        return kind.model_validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"][:2]), problem["msg"]])
        raise BuildError(f"Can't read {path}: {cause}.") from error


def _family(where: str, kind: _Kind, families: dict[Family, str]) -> Family:
    name = kind.model_type.replace("siglip_vision_model", "siglip")
    if kind.auto_map:
        problem = "comes with code of its own, which Closeup never runs"
    elif family := next((each for each in families if each == name), None):
        return family
    elif name in DETECTORS:
        raise BuildError(f"{where} is a detector. Give it to [detector] or [parts.NAME].")
    else:
        problem = f"is a {name} model, and here Closeup builds only {', '.join(families.values())}"
    raise BuildError(f"{where} {problem}. {_EXPORT}" + f" {_TIMM}" * (families is CLASSIFIERS))


def _text_tower(family: Family, config: _Config) -> _Tower:
    given = config.text_config.model_dump(exclude_unset=True) if config.text_config else {}
    return _Tower.model_validate((_OWL_VIT_TEXT if family == "owlvit" else {}) | given)


def _architecture(where: str, family: Family, tower: _Tower) -> Architecture:
    usual_epsilon, usual_activation = _USUAL[family]
    activation = tower.hidden_act or usual_activation
    width = tower.hidden_size
    weights = (
        tower.num_hidden_layers * width * (4 * width + 2 * (tower.intermediate_size or 4 * width))
    )
    if activation not in ACTIVATIONS or tower.use_swiglu_ffn:
        problem = f"uses {'SwiGLU' if tower.use_swiglu_ffn else activation}, which Closeup lacks"
    elif tower.num_channels != 3:
        problem = f"takes {tower.num_channels} channels, not RGB"
    elif width % tower.num_attention_heads:
        raise BuildError(
            f"{where} can't split its width of {width} into {tower.num_attention_heads} heads."
        )
    elif weights > 0.95 * _MOST_WEIGHTS:
        raise BuildError(f"{where} is too large: a served network must be under 2 GB.")
    else:
        epsilon = tower.layer_norm_eps or usual_epsilon
        return Architecture(family, tower.num_attention_heads, epsilon, activation)
    raise BuildError(f"{where} {problem}. {_EXPORT}")


def _size(said: _Preprocessing) -> Size:
    """Of the network's input. The table's `resize` says how a crop fills it."""
    size = said.crop_size if said.crop_size and said.do_center_crop is not False else said.size
    if isinstance(size, dict):
        side = size.get("shortest_edge") or 224
        return size.get("height") or side, size.get("width") or side
    return size if isinstance(size, tuple) else (size, size)


def _normalisation(said: _Preprocessing) -> dict[str, Any]:
    """For pixels scaled to 0-1."""
    mean, std = (said.image_mean, said.image_std) if said.do_normalize else ((0,) * 3, (1,) * 3)
    white = 255 * (said.rescale_factor if said.do_rescale else 1)
    return {"mean": tuple(x / white for x in mean), "std": tuple(x / white for x in std)}
