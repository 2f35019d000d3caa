"""A script: writes one timm model as model.onnx, and what timm says of it as said.json."""

import difflib
import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset


def export(name: str, size_hw: list[int] | None, features: bool, folder: Path) -> None:
    model = _create(name, size_hw, features)
    settings = timm.data.resolve_model_data_config(model)
    channels, *trained_size = settings["input_size"]
    # Two images, because the exporter takes an axis of 1 for a fixed one.
    images = torch.zeros(2, channels, *(size_hw or trained_size))
    torch.onnx.export(
        model, (images,), folder / "model.onnx", dynamic_shapes=({0: "batch"},), dynamo=True
    )
    said = {key: list(settings[key]) * (3 // channels) for key in ("mean", "std")}
    labels = None if features else _labels(model)
    text = json.dumps({**said, "interpolation": settings["interpolation"], "labels": labels})
    (folder / "said.json").write_text(text)


def _create(name: str, size_hw: list[int] | None, features: bool) -> Any:
    if ":" not in name and not timm.is_model(name):
        nearest = difflib.get_close_matches(name, timm.list_pretrained(), n=1, cutoff=0.5)
        raise ValueError("no such model" + "".join(f"; did you mean {x!r}?" for x in nearest))
    model = timm.create_model(name, pretrained=True, exportable=True)
    if size_hw and hasattr(model, "set_input_size"):
        model.set_input_size(img_size=tuple(size_hw))
    if features:
        model.reset_classifier(0)
    return model.eval()


def _labels(model: Any) -> list[str] | None:
    if names := model.pretrained_cfg.get("label_names"):
        by_id = {int(x): names[x] for x in names} if isinstance(names, dict) else None
        return [str(by_id[n] if by_id else names[n]) for n in range(len(names))]
    if subset := infer_imagenet_subset(model):
        info = ImageNetInfo(subset)
        return [info.index_to_description(n).split(",")[0] for n in range(info.num_classes())]
    return None


if __name__ == "__main__":
    try:
        export(**json.loads(sys.argv[1]), folder=Path(sys.argv[2]))
    except Exception as error:
        # The caller shows the last line.
        sys.exit(" ".join(str(error).split())[:500])
