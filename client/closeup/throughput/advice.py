"""Finds the model that limits a cascade, and the settings that would help."""

from closeup.throughput.loads import ModelSetup
from closeup.throughput.report import ModelLoad
from closeup_runtime.models import Role
from closeup_server.machine.cpu import Features

# Below this, a model mostly waits for work.
_SATURATED = 0.6
_INT8 = 'precision = "int8" with calibration = "FOLDER"'
_OPENVINO = 'accelerator = "openvino"'

OTHER_MACHINE = '"This CPU" is the one that ran `closeup bench`, and the server\'s may differ.'
_NOT_SATURATED = (
    "No DALI or ONNX model is saturated. Try a higher --concurrency. If throughput stays flat, "
    "the limit is the cores that the models share, the front door, or the way to the server."
)
_SMALLER = "A smaller detector, or an export with a smaller input, would help."
_NO_NETWORK = (Role.PREPROCESS, Role.TILE_CROP, Role.CROP)
_FOR_ROLE = {
    Role.PREPROCESS: "Decoding takes the time. Send JPEG, and no more pixels than the crops need.",
    Role.DETECTOR_NETWORK: _SMALLER,
    Role.DETECTOR: _SMALLER,
    Role.DECODER: "The decoder file takes the time. Let it drop low scores before it decodes.",
    Role.TILE_CROP: "Cutting tiles takes the time. Larger tiles, or smaller photos, would help.",
    Role.PART: "Fewer objects would help: narrow the part's `of`, or give it a min_size.",
    Role.CROP: "Resizing crops takes the time. Send smaller photos, or ask for fewer objects.",
    Role.NETWORK: "Fewer objects would help: raise min_score, or pass classes or max_objects.",
}


def bottleneck(
    models: list[ModelSetup], loads: list[ModelLoad], share_threads: bool = False
) -> ModelSetup | None:
    """The busiest model, if it is saturated. Fused steps share threads, and saturate together."""
    model, load = max(zip(models, loads, strict=True), key=lambda pair: pair[1].busy)
    busy = sum(each.busy for each in loads) if share_threads else load.busy
    return model if busy >= _SATURATED else None


def advise(
    limit: ModelSetup | None, models: list[ModelSetup], cpu: Features, is_fused: bool = False
) -> list[str]:
    lines = [_FOR_ROLE[limit.role] if limit else _NOT_SATURATED]
    for network in models:
        if network.role == Role.NETWORK and not network.on_gpu:
            lines += (f"{network.model}: {each}" for each in _faster_settings(network, cpu))
    if limit and not limit.on_gpu and limit.role not in _NO_NETWORK:
        lines.append("`closeup tune` tries each network's settings on your photos.")
    if limit and limit.on_gpu and limit.role not in _NO_NETWORK:
        tensorrt = "" if is_fused else ' and accelerator = "tensorrt"'
        lines.append(f'On a GPU, try precision = "fp16"{tensorrt} for it.')
    return lines


def _faster_settings(network: ModelSetup, cpu: Features) -> list[str]:
    if not cpu.avx2:
        return ["this CPU lacks AVX2, so no other precision is likely to be faster on it."]
    if network.precision == "int8" and network.accelerator:
        return ["it has the fastest settings for this CPU already."]
    has = "VNNI" if cpu.vnni else "AVX2"
    if network.precision == "int8":
        return [f"this CPU has {has}; add {_OPENVINO}, whose INT8 is faster."]
    settings = [f"this CPU has {has}; {_INT8} and {_OPENVINO} would be fastest."]
    if cpu.bf16 and network.precision != "bf16":
        settings.append(
            f'it has BF16 too; precision = "bf16" with {_OPENVINO} needs no calibration.'
        )
    return settings
