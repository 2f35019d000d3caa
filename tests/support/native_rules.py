"""What Triton and its native backends demand of a repository, checked without them."""

import json
import math

import onnx
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

_TYPES = {1: schema.TYPE_FP32, 2: schema.TYPE_UINT8, 6: schema.TYPE_INT32}
_PARAMETERS = {
    "dali": {"num_threads", "split_along_outer_axis"},
    # The last is ours, and the native backend looks only for those that it knows.
    "onnxruntime": {"intra_op_thread_count", "cudnn_conv_algo_search", "precision"},
}
_TENSORRT_KEYS = {
    *("precision_mode", "max_workspace_size_bytes"),
    *("trt_engine_cache_enable", "trt_engine_cache_path"),
    *(f"trt_profile_{each}_shapes" for each in ("min", "opt", "max")),
}
# How the native backend loads dali.py: in a new process, by path.
SERIALISE = """
import importlib.util, sys
from nvidia.dali._utils.autoserialize import invoke_autoserialize
for path in sys.argv[1:]:
    spec = importlib.util.spec_from_file_location("definition", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    invoke_autoserialize(module, path + ".graph")
"""


def configs_in(root):
    return {
        path.parent.name: text_format.Parse(path.read_text(), schema.ModelConfig())
        for path in root.glob("*/config.pbtxt")
    }


def check(root):
    configs = configs_in(root)
    for name, config in configs.items():
        assert (config.name, (root / name / "1").is_dir()) == (name, True)
        assert config.max_batch_size >= 1
        assert not config.response_cache.enable
        assert not config.model_transaction_policy.decoupled
        if config.platform == "ensemble":
            _ensemble(config, configs)
            _what_python_reads_is_on_the_host(config, configs)
            continue
        (group,) = config.instance_group
        assert group.count >= 1
        assert group.kind == group.KIND_CPU or (
            group.kind == group.KIND_GPU and config.backend != "python"
        )
        if config.backend != "python":
            _batched(config, root / name)
            {"dali": _dali, "onnxruntime": _onnx}[config.backend](config, root / name / "1")


def _signature(tensors):
    return {each.name: (each.data_type, list(each.dims)) for each in tensors}


def _agree(one, other):
    """To an ensemble, -1 goes with any size."""
    (kind, dims), (other_kind, other_dims) = one, other
    fits = (x == y or -1 in (x, y) for x, y in zip(dims, other_dims, strict=False))
    return kind == other_kind and len(dims) == len(other_dims) and all(fits)


def _batched(config, folder):
    assert config.HasField("dynamic_batching")
    assert set(config.parameters) <= _PARAMETERS[config.backend]
    assert not any(x.optional or x.data_type == schema.TYPE_STRING for x in config.input)
    assert all(each.dims for each in (*config.input, *config.output))
    assert max(each.batch_size for each in config.model_warmup) == config.max_batch_size
    for sample in config.model_warmup:
        for declared in config.input:
            given = sample.inputs[declared.name]
            assert given.data_type == declared.data_type
            assert all(
                x in (-1, y) and y > 0 for x, y in zip(declared.dims, given.dims, strict=True)
            )
            if given.input_data_file:
                size = math.prod(given.dims) * (1 if given.data_type == schema.TYPE_UINT8 else 4)
                assert (folder / "warmup" / given.input_data_file).stat().st_size == size


def _dali(config, version):
    assert config.default_model_filename == "dali.py"
    assert (version / "dali.py").read_text().count("@autoserialize") == 1
    assert all(each.allow_ragged_batch for each in config.input if -1 in each.dims)
    if split := config.parameters.get("split_along_outer_axis"):
        assert set(split.string_value.split(":")) <= {each.name for each in config.output}
    is_on_gpu = config.instance_group[0].kind == schema.ModelInstanceGroup.KIND_GPU
    assert (
        json.loads((version / "settings.json").read_text())["device"] == ("cpu", "gpu")[is_on_gpu]
    )


def _onnx(config, version):
    graph = onnx.load(version / "model.onnx").graph
    for declared, in_graph in ((config.input, graph.input), (config.output, graph.output)):
        found = {}
        for each in in_graph:
            batch, *dims = (dim.dim_value or -1 for dim in each.type.tensor_type.shape.dim)
            assert batch == -1
            found[each.name] = (_TYPES[each.type.tensor_type.elem_type], dims)
        assert _signature(declared) == found
    assert "Loop" not in {node.op_type for node in graph.node}
    for each in config.optimization.execution_accelerators.gpu_execution_accelerator:
        assert (each.name, set(each.parameters) - _TENSORRT_KEYS) == ("tensorrt", set())
        shape = "x".join(map(str, [config.max_batch_size, *config.input[0].dims]))
        assert each.parameters["trt_profile_max_shapes"] == f"TENSOR:{shape}"


def _what_python_reads_is_on_the_host(config, configs):
    """One call can't ask for the frame on the GPU and for another output on the host."""
    for step in config.ensemble_scheduling.step:
        if "DETECTIONS" in step.output_map.values():
            (group,) = configs[step.model_name].instance_group
            assert group.kind == group.KIND_CPU
            assert [each.name for each in config.output] == ["FRAME", "DETECTIONS"]


def _ensemble(config, configs):
    assert config.max_batch_size == 1
    assert not any([config.instance_group, config.model_warmup])
    assert not config.HasField("dynamic_batching")
    tensors, taken = _signature(config.input), {each.name for each in config.output}
    latest = set(tensors)
    for step in config.ensemble_scheduling.step:
        model = configs[step.model_name]
        inputs, outputs = _signature(model.input), _signature(model.output)
        assert {x.name for x in model.input if not x.optional} <= set(step.input_map)
        assert set(step.output_map) == set(outputs)
        for name, tensor in step.input_map.items():
            assert _agree(inputs[name], tensors[tensor]), (step.model_name, name)
        # Linear: before 26.02, a full queue on a parallel step hangs the request.
        assert latest & set(step.input_map.values())
        taken |= set(step.input_map.values())
        latest = set(step.output_map.values())
        tensors |= {tensor: outputs[name] for name, tensor in step.output_map.items()}
    assert taken == set(tensors)
    assert all(tensors[name] == each for name, each in _signature(config.output).items())
