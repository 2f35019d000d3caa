"""The committed configs, parsed with Triton's schema and patched for one cascade."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf import text_format
from onnx import TensorProto
from tritonclient.grpc import model_config_pb2 as schema

from closeup_runtime.cascade import finding, frames, windows
from closeup_runtime.models import Models, Role
from closeup_runtime.settings import Fitting, Size
from closeup_runtime.tensors import Array
from closeup_server.build import scheduling
from closeup_server.files import folders
from closeup_server.graphs.graph import Network
from closeup_server.plan.execution import Execution
from closeup_server.plan.sizing import Sizing, Workers

# The folder in model_repository/ that each kind of model is made from.
_SOURCES = {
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
_CAPACITY = ("requests_in_flight", "calls_in_flight", "requests_waiting", "megapixels_in_flight")
# Of the photos in the committed warm-ups.
_WARM_UP_HW = (48, 64)


@dataclass(frozen=True)
class Config:
    source: str  # Its folder in model_repository/.
    proto: Any
    # The contents of the files that its warm-up names.
    warm_up: Mapping[str, Array] = field(default_factory=dict)

    def text(self) -> str:
        header = f"# Built from Closeup's model_repository/{self.source}, which explains it.\n"
        return header + text_format.MessageToString(self.proto, use_short_repeated_primitives=True)


class Configs:
    def __init__(self, models: Models, build: str, sizing: Sizing) -> None:
        self._models, self._build, self._sizing = models, build, sizing

    def door(self, role: Role) -> Config:
        config = self._clone(role)
        config.proto.instance_group[0].count = self._sizing.doors
        _set(config, **{key: getattr(self._sizing, key) for key in _CAPACITY})
        if role == Role.FRONT_DOOR:
            # For `closeup check` and `closeup bench`, which can't read a server's files.
            _set(config, models=json.dumps(self._models.to_json(), separators=(",", ":")))
        else:
            _set(config, calls_in_flight=self._sizing.crops_in_flight)
        return config

    def find(self, detector: Network) -> Config:
        config = self._clone(Role.FIND)
        _resize(config, "DETECTIONS", detector.output_dims)
        chain = [*(x.name for x in self._models.chain()), *self._models.names(Role.TO_HOST)]
        _chain(config, self._models.name(Role.PREPROCESS), chain, "DETECTIONS")
        return config

    def preprocess(self, detector: Network | None, fitting: Fitting | None) -> Config:
        placement: Sequence[Size] = finding.NO_DETECTOR
        if fitting:
            placement = windows.placement(windows.onto_all(_WARM_UP_HW, fitting), fitting)
        config = self._clone(Role.PREPROCESS, warm_up={"PLACEMENT": np.array(placement, np.int32)})
        if detector:
            _declare_tensor(config, detector, any_size=True)
        else:
            (tensor,) = _declarations(config, "TENSOR")
            tensor.data_type, tensor.dims[:] = schema.TYPE_UINT8, [1, 1, 3]
        return self._dali(config, self._sizing.preprocess)

    def detector(self, role: Role, stage: str, network: Network, execution: Execution) -> Config:
        """A detector, or a model beside it in the same chain."""
        return self._onnx(self._clone(role, stage), self._sizing.detector, network, execution)

    def decoder(self, stage: str, raw: Network, nms: Network) -> Config:
        """The Python model between the two."""
        config = self._clone(Role.DECODER, stage)
        proto, rows = config.proto, nms.model.graph.input[0].type.tensor_type.shape.dim[1:]
        proto.backend = "python"
        proto.max_batch_size = self._sizing.detector.max_batch_size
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
        if fitting.pads:
            config.proto.input.add(name="BLANKS", data_type=schema.TYPE_FP32, dims=[-1, 2, 3])
            crop.input_map["BLANKS"] = "BLANKS"
        return config

    def crop(self, name: str, network: Network, fitting: Fitting) -> Config:
        warm_up = frames.describing([windows.onto_all(_WARM_UP_HW, fitting)], fitting)
        config = self._clone(Role.CROP if name else Role.TILE_CROP, name, warm_up)
        _declare_tensor(config, network)
        if fitting.pads:
            kind = schema.TYPE_FP32
            config.proto.input.add(
                name="BLANKS", data_type=kind, dims=[-1, 2, 3], allow_ragged_batch=True
            )
            sample = schema.ModelWarmup.Input(
                data_type=kind, dims=[4, 2, 3], input_data_file="BLANKS"
            )
            config.proto.model_warmup[0].inputs["BLANKS"].CopyFrom(sample)
        return self._dali(config, self._sizing.crop)

    def network(
        self, name: str, network: Network, execution: Execution, workers: Workers
    ) -> Config:
        return self._onnx(self._clone(Role.NETWORK, name), workers, network, execution)

    def _clone(
        self, role: Role, stage: str = "", warm_up: Mapping[str, Array] | None = None
    ) -> Config:
        text = (folders.MODEL_REPOSITORY / _SOURCES[role] / "config.pbtxt").read_text()
        proto = text_format.Parse(text, schema.ModelConfig())
        proto.name = self._models.name(role, stage)
        return Config(_SOURCES[role], proto, warm_up or {})

    def _dali(self, config: Config, workers: Workers) -> Config:
        scheduling.schedule(config.proto, workers, workers.max_batch_size, self._sizing)
        _set(config, num_threads=workers.threads)
        return config

    def _onnx(
        self, config: Config, workers: Workers, network: Network, execution: Execution
    ) -> Config:
        _declare_tensor(config, network)
        _resize(config, "OUTPUT", network.output_dims)
        max_batch_size = workers.max_batch_size if network.batches else 1
        _set(config, intra_op_thread_count=workers.threads)
        if config.proto.name in self._models.names(Role.TO_HOST):
            scheduling.keep_on_the_host(config.proto, max_batch_size)
            return config
        scheduling.schedule(config.proto, workers, max_batch_size, self._sizing)
        scheduling.accelerate(config.proto, execution, self._sizing, self._build)
        if self._sizing.device == "gpu":
            # Heuristic. The default, an exhaustive search, stalls at every new batch size.
            _set(config, cudnn_conv_algo_search=1)
        return config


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
    data_type = schema.TYPE_UINT8 if is_folded else schema.TYPE_FP32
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
