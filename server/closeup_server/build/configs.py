"""The committed configs, parsed with Triton's schema and patched for one cascade."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from onnx import TensorProto
from tritonclient.grpc import model_config_pb2 as schema

from closeup_runtime.cascade import windows
from closeup_runtime.models import Models, Role
from closeup_runtime.runners import inputs
from closeup_runtime.settings import Fitting
from closeup_runtime.tensors import Array
from closeup_server.build import scheduling
from closeup_server.files import folders
from closeup_server.graphs.graph import Network
from closeup_server.plan.execution import Execution
from closeup_server.plan.sizing import Sizing, Workers

# The folder in model_repository/ that each kind of model is made from.
_IN_THE_ENSEMBLE = {
    Role.FRONT_DOOR: "closeup",
    Role.CROPS_DOOR: "closeup_crops",
    Role.FIND: "closeup_find",
    Role.PREPROCESS: "closeup_preprocess",
    Role.DETECTOR_NETWORK: "closeup_detector",
    Role.DETECTOR: "closeup_detector",
    Role.DECODER: "closeup_detector",
    Role.PART: "closeup_detector",
    Role.TO_HOST: "closeup_detector",
    Role.TILES: "closeup_stage_imagenet",
    Role.TILE_CROP: "closeup_crop_imagenet",
    Role.STAGE: "closeup_stage_imagenet",
    Role.CROP: "closeup_crop_imagenet",
    Role.NETWORK: "closeup_network_imagenet",
}
_SOURCES = {role: folders.MODEL_REPOSITORY / name for role, name in _IN_THE_ENSEMBLE.items()}
_SOURCES[Role.INSPECT] = folders.FUSED_MODELS / "closeup_inspect"
_TYPES: dict[int, Any] = {
    TensorProto.UINT8: schema.TYPE_UINT8,
    TensorProto.FLOAT16: schema.TYPE_FP16,
    TensorProto.FLOAT: schema.TYPE_FP32,
}
_CAPACITY = ("requests_in_flight", "calls_in_flight", "requests_waiting", "megapixels_in_flight")
# Of the photos in the committed warm-ups.
_WARM_UP_HW = (48, 64)


@dataclass(frozen=True)
class Config:
    source: Path  # The committed folder that it is made from.
    proto: Any
    # The contents of the files that its warm-up names.
    warm_up: Mapping[str, Array] = field(default_factory=dict)

    def text(self) -> str:
        source = f"{self.source.parent.name}/{self.source.name}"
        header = f"# Built from Closeup's {source}, which explains it.\n"
        return header + text_format.MessageToString(self.proto, use_short_repeated_primitives=True)


class Configs:
    def __init__(self, models: Models, build: str, sizing: Sizing) -> None:
        self._models, self._build, self._sizing = models, build, sizing

    def door(self, role: Role, sizing: Sizing) -> Config:
        config = self._clone(role)
        config.proto.instance_group[0].count = sizing.doors
        _set(config, **{key: getattr(sizing, key) for key in _CAPACITY})
        places = sizing.doors * sizing.requests_in_flight + sizing.requests_waiting
        config.proto.dynamic_batching.default_queue_policy.max_queue_size = places
        if role == Role.FRONT_DOOR:
            # For `closeup check` and `closeup bench`, which can't read a server's files.
            _set(config, models=_as_text(self._models))
        else:
            _set(config, calls_in_flight=sizing.crops_in_flight)
        return config

    def fused_door(self, role: Role, batch_size: int, steps: Models) -> Config:
        config = self.door(role, self._sizing)
        proto, group = config.proto, config.proto.instance_group[0]
        if self._sizing.device == "gpu":
            group.kind, group.gpus[:] = group.KIND_GPU, self._sizing.gpus
        if role == Role.FRONT_DOOR:
            _set(config, steps=_as_text(steps))
            proto.max_batch_size = batch_size
        elif self._sizing.device == "gpu":
            # Each instance takes memory on the GPU, and most servers get no crops.
            group.count = 1
        return config

    def inspect(self) -> Config:
        return self._clone(Role.INSPECT)

    def find(self, detector: Network) -> Config:
        config = self._clone(Role.FIND)
        _resize(config, "DETECTIONS", detector.output_dims)
        chain = [*(x.name for x in self._models.chain()), *self._models.names(Role.TO_HOST)]
        _chain(config, self._models.name(Role.PREPROCESS), chain, "DETECTIONS")
        return config

    def preprocess(
        self, detector: Network | None, fitting: Fitting | None, workers: Workers
    ) -> Config:
        placement = inputs.NO_DETECTOR
        if fitting:
            placement = windows.placements(windows.onto_all(_WARM_UP_HW, fitting), fitting)
        config = self._clone(Role.PREPROCESS, warm_up={"PLACEMENT": placement})
        if detector:
            _declare_tensor(config, detector, any_size=True)
        else:
            (tensor,) = _declarations(config, "TENSOR")
            tensor.data_type, tensor.dims[:] = schema.TYPE_UINT8, [1, 1, 3]
        return self._dali(config, workers)

    def network(
        self, role: Role, stage: str, network: Network, execution: Execution, workers: Workers
    ) -> Config:
        workers = workers if network.batches else workers.unbatched()
        config = self._onnx(role, stage, network, workers)
        scheduling.schedule(config.proto, workers, self._sizing)
        scheduling.accelerate(config.proto, execution, self._sizing, self._build)
        if self._sizing.device == "gpu":
            # Heuristic. The default, an exhaustive search, stalls at every new batch size.
            _set(config, cudnn_conv_algo_search=1)
        if workers.bound_sizes:
            scheduling.bind(config.proto, workers.bound_sizes, network, execution)
        return config

    def on_the_host(self, role: Role, stage: str, graph: Network, workers: Workers) -> Config:
        """A small graph behind a detector, which runs on the CPU wherever that runs."""
        config = self._onnx(role, stage, graph, workers)
        scheduling.keep_on_the_host(config.proto, workers.max_batch_size if graph.batches else 1)
        return config

    def decoder(self, stage: str, raw: Network, nms: Network, workers: Workers) -> Config:
        """The Python model between the two."""
        config = self._clone(Role.DECODER, stage)
        proto, rows = config.proto, nms.model.graph.input[0].type.tensor_type.shape.dim[1:]
        proto.backend = "python"
        proto.max_batch_size = workers.max_batch_size
        proto.instance_group[0].count = self._sizing.doors
        _resize(config, "TENSOR", raw.output_dims)
        _resize(config, "OUTPUT", [dim.dim_value for dim in rows])
        # Zeros are nothing that a network gives, and the user's file need not cope with them.
        for key in ("model_warmup", "parameters"):
            proto.ClearField(key)
        return config

    def stage(self, name: str, network: Network, fitting: Fitting) -> Config:
        """Without a name, that of the main detector's tiles. So for `crop` too."""
        config = self._clone(Role.STAGE if name else Role.TILES, name)
        _resize(config, "OUTPUT", network.output_dims)
        first = self._models.name(Role.CROP if name else Role.TILE_CROP, name)
        crop = _chain(config, first, [each.name for each in self._models.chain(name)], "OUTPUT")
        for key, (kind, dims) in _further_inputs(fitting).items():
            config.proto.input.add(name=key, data_type=kind, dims=dims)
            crop.input_map[key] = key
        return config

    def crop(self, name: str, network: Network, fitting: Fitting, workers: Workers) -> Config:
        warm_up = inputs.for_crop(windows.onto_all(_WARM_UP_HW, fitting), fitting)
        config = self._clone(Role.CROP if name else Role.TILE_CROP, name, warm_up)
        _declare_tensor(config, network)
        for key, (kind, dims) in _further_inputs(fitting).items():
            config.proto.input.add(name=key, data_type=kind, dims=dims, allow_ragged_batch=True)
            shape = warm_up[key].shape[1:]
            sample = schema.ModelWarmup.Input(data_type=kind, dims=shape, input_data_file=key)
            config.proto.model_warmup[0].inputs[key].CopyFrom(sample)
        return self._dali(config, workers)

    def _clone(
        self, role: Role, stage: str = "", warm_up: Mapping[str, Array] | None = None
    ) -> Config:
        source = _SOURCES[role]
        proto = text_format.Parse((source / "config.pbtxt").read_text(), schema.ModelConfig())
        proto.name = self._models.name(role, stage)
        return Config(source, proto, warm_up or {})

    def _dali(self, config: Config, workers: Workers) -> Config:
        scheduling.schedule(config.proto, workers, self._sizing)
        _set(config, num_threads=workers.threads)
        return config

    def _onnx(self, role: Role, stage: str, network: Network, workers: Workers) -> Config:
        config = self._clone(role, stage)
        _declare_tensor(config, network)
        _resize(config, "OUTPUT", network.output_dims)
        _set(config, intra_op_thread_count=workers.threads)
        return config


def _further_inputs(fitting: Fitting) -> dict[str, tuple[Any, list[int]]]:
    """The type and dims of each input that a pipeline takes besides a frame and its windows."""
    further = {"BLANKS": (schema.TYPE_FP32, [-1, 2, 3])} if fitting.pads else {}
    if fitting.fills_background:
        further["MASKS"] = (schema.TYPE_UINT8, [-1, *fitting.size_hw, 1])
    return further


def _as_text(models: Models) -> str:
    return json.dumps(models.to_json(), separators=(",", ":"))


def _chain(config: Config, first: str, others: list[str], output: str) -> Any:
    """Makes an ensemble of a DALI model and those behind it. Returns the first step."""
    steps, tensor = config.proto.ensemble_scheduling.step, "tensor"
    steps[0].model_name = first
    del steps[1:]
    for name in others:
        step = steps.add(model_name=name, model_version=-1, input_map={"TENSOR": tensor})
        tensor = step.output_map["OUTPUT"] = output if name == others[-1] else name
    return steps[0]


def _declare_tensor(config: Config, network: Network, any_size: bool = False) -> None:
    """Gives TENSOR the type and dims of the graph's input. A warm-up takes the largest size."""
    tensor = network.model.graph.input[0].type.tensor_type
    is_folded = tensor.elem_type == TensorProto.UINT8
    data_type = _TYPES[tensor.elem_type]
    dims = [dim.dim_value or -1 for dim in tensor.shape.dim[1:]]
    if any_size:
        dims = [-1, -1, 3] if is_folded else [3, -1, -1]
    for declared in _declarations(config, "TENSOR"):
        declared.data_type = data_type
        declared.dims[:] = dims
    for sample in config.proto.model_warmup:
        if "TENSOR" in sample.inputs:
            sample.inputs["TENSOR"].data_type = data_type
            sides = iter(network.size_hw)
            sample.inputs["TENSOR"].dims[:] = [next(sides) if dim < 0 else dim for dim in dims]


def _resize(config: Config, name: str, dims: Sequence[int]) -> None:
    for tensor in _declarations(config, name):
        tensor.dims[:] = dims


def _declarations(config: Config, name: str) -> list[Any]:
    return [each for each in (*config.proto.input, *config.proto.output) if each.name == name]


def _set(config: Config, **parameters: str | int) -> None:
    for key, value in parameters.items():
        config.proto.parameters[key].string_value = str(value)
