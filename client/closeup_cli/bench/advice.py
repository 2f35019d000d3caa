"""Which stage limits a cascade, and which setting would help."""

from closeup_cli.bench.stages import Stage, StageLoad
from closeup_server.machine.cpu import Features

# Below this, a stage mostly waits for work.
_SATURATED = 0.6
_INT8 = 'precision = "int8" with calibration = "FOLDER"'
_OPENVINO = 'accelerator = "openvino"'

_NOT_SATURATED = (
    "No DALI or ONNX stage is saturated. Try a higher --concurrency. If throughput stays flat, "
    "the limit is the cores that the stages share, the Python stages, or the way to the server."
)
_FOR_ROLE = {
    "preprocess": "Decoding takes the time. Send JPEG, and no more pixels than the crops need.",
    "detector": "A smaller detector, or an export with a smaller input, would help.",
    "crop": "Resizing crops takes the time. Send smaller photos, or ask for fewer objects.",
    "classifier": "Fewer objects would help: raise min_score, or pass classes or max_objects.",
}


def bottleneck(stages: list[Stage], loads: list[StageLoad]) -> Stage | None:
    stage, load = max(zip(stages, loads, strict=True), key=lambda pair: pair[1].busy or 0)
    return stage if (load.busy or 0) >= _SATURATED else None


def advise(limit: Stage | None, stages: list[Stage], cpu: Features) -> list[str]:
    lines = [_FOR_ROLE[limit.role] if limit else _NOT_SATURATED]
    for stage in stages:
        if stage.role == "classifier" and not stage.on_gpu:
            lines += (f"{stage.model}: {each}" for each in _faster_settings(stage, cpu))
    if limit and limit.on_gpu and limit.role in ("detector", "classifier"):
        lines.append('On a GPU, try precision = "fp16" and accelerator = "tensorrt" for it.')
    return lines


def _faster_settings(stage: Stage, cpu: Features) -> list[str]:
    if not cpu.avx2:
        return ["this CPU lacks AVX2, so no other precision is likely to be faster on it."]
    if stage.precision == "int8" and stage.accelerator:
        return ["it has the fastest settings for this CPU already."]
    has = "VNNI" if cpu.vnni else "AVX2"
    if stage.precision == "int8":
        return [f"this CPU has {has}; add {_OPENVINO}, whose INT8 is faster."]
    settings = [f"this CPU has {has}; {_INT8} and {_OPENVINO} would be fastest."]
    if cpu.bf16 and stage.precision != "bf16":
        settings.append(
            f'it has BF16 too; precision = "bf16" with {_OPENVINO} needs no calibration.'
        )
    return settings
