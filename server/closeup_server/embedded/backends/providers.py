"""ONNX Runtime's execution providers for a model's config."""

from typing import Any


def for_model(config: dict[str, Any], gpu: int | None) -> dict[str, dict[str, str]]:
    """Each one's options, as the native backend would set them."""
    providers: dict[str, dict[str, str]] = {}
    if other := config["parameters"].get("execution_provider", {}).get("string_value"):
        providers[other] = {}
    if gpu is None:
        return providers
    accelerators = config["optimization"].get("execution_accelerators", {})
    for each in accelerators.get("gpu_execution_accelerator", []):
        options = {**each["parameters"], "device_id": str(gpu)}
        options["trt_fp16_enable"] = str(options.pop("precision_mode") == "FP16")
        options["trt_engine_cache_enable"] = options["trt_engine_cache_enable"].title()
        options["trt_max_workspace_size"] = options.pop("max_workspace_size_bytes")
        providers[each["name"]] = options
    return {**providers, "cuda": {"device_id": str(gpu), "cudnn_conv_algo_search": "HEURISTIC"}}
