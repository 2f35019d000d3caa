"""The committed configs, parsed with Triton's schema and patched for one cascade."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from google.protobuf import text_format
from onnx import TensorProto
from tritonclient.grpc import model_config_pb2 as schema

from closeup_runtime.serving.admission import Capacity
from closeup_server.build import scheduling
from closeup_server.files import folders
from closeup_server.graphs.graph import Network
from closeup_server.plan.execution import Execution
from closeup_server.plan.sizing import Sizing, Stage

_SOURCE_CASCADE = "closeup"
_SOURCE_CLASSIFIER = "_imagenet"


@dataclass(frozen=True)
class Model:
    source: str  # Its folder in model_repository/.
    config: Any

    def text(self) -> str:
        header = f"# Built from Closeup's model_repository/{self.source}, which explains it.\n"
        return header + text_format.MessageToString(self.config, use_short_repeated_primitives=True)


def read(source: str) -> Any:
    text = (folders.MODEL_REPOSITORY / source / "config.pbtxt").read_text()
    return text_format.Parse(text, schema.ModelConfig())


class Configs:
    def __init__(self, cascade: str, build: str, sizing: Sizing) -> None:
        self._cascade = cascade
        self._build = build
        self._sizing = sizing

    def front_door(self) -> Model:
        model = self._public("closeup")
        ensembles = {key: self._rename(f"closeup_{key}") for key in ("cascade", "given_boxes")}
        _set(model, **ensembles)
        return model

    def crops(self) -> Model:
        model = self._public("closeup_crops")
        _set(model, crops_in_flight=self._sizing.crops_in_flight)
        return model

    def cascade(self, has_network_apart: bool) -> Model:
        model = self._clone("closeup_cascade")
        if has_network_apart:
            steps = model.config.ensemble_scheduling.step
            steps[1].input_map["TENSOR"] = "network_output"
            network = schema.ModelEnsembling.Step(
                model_name=self._rename("closeup_network"),
                model_version=-1,
                input_map={"TENSOR": "tensor"},
                output_map={"OUTPUT": "network_output"},
            )
            steps.insert(1, network)
        return model

    def given_boxes(self) -> Model:
        return self._clone("closeup_given_boxes")

    def preprocess(self, detector: Network) -> Model:
        return self._dali(self._clone("closeup_preprocess"), self._sizing.preprocess, detector)

    def network(self, network: Network, execution: Execution) -> Model:
        """The detector's network, where it is a model of its own."""
        model = self._clone("closeup_detector")
        model.config.name = self._rename("closeup_network")
        del model.config.output[:]
        model.config.output.add(name="OUTPUT", data_type=schema.TYPE_FP32, dims=network.output_dims)
        return self._onnx(model, self._sizing.detector, network, execution)

    def detector(self, detector: Network, execution: Execution) -> Model:
        model = self._clone("closeup_detector")
        _declare_slots(model, detector)
        return self._onnx(model, self._sizing.detector, detector, execution)

    def dispatch(self, detector: list[Network]) -> Model:
        model, sizing = self._clone("closeup_dispatch"), self._sizing
        _declare_tensor(model, detector[0])
        _declare_slots(model, detector[-1])
        model.config.instance_group[0].count = sizing.dispatchers
        _set(
            model,
            requests_in_flight=sizing.requests_in_flight,
            crops_in_flight=sizing.crops_in_flight,
        )
        return model

    def classify(self, name: str, classifier: Network) -> Model:
        model = self._clone("closeup_classify_imagenet", name)
        _resize(model, "SCORES", classifier.output_dims)
        return model

    def crop(self, name: str, classifier: Network) -> Model:
        return self._dali(self._clone("closeup_crop_imagenet", name), self._sizing.crop, classifier)

    def classifier(self, name: str, classifier: Network, execution: Execution) -> Model:
        model = self._clone("closeup_classifier_imagenet", name)
        _resize(model, "SCORES", classifier.output_dims)
        stage = self._sizing.classifier
        if execution.precision in ("int8", "bf16"):
            # A batch takes half the time, so what each one costs around the network counts double.
            stage = replace(stage, max_batch_size=min(2 * stage.max_batch_size, 16))
        return self._onnx(model, stage, classifier, execution)

    def _public(self, source: str) -> Model:
        model = self._clone(source)
        _set(model, **{x.name: getattr(self._sizing, x.name) for x in fields(Capacity)})
        return model

    def _clone(self, source: str, classifier: str = "") -> Model:
        config = read(source)
        config.name = self._rename(source, classifier)
        for step in config.ensemble_scheduling.step:
            step.model_name = self._rename(step.model_name, classifier)
        return Model(source, config)

    def _rename(self, source: str, classifier: str = "") -> str:
        role = source.removeprefix(_SOURCE_CASCADE)
        return self._cascade + role.replace(_SOURCE_CLASSIFIER, f"_{classifier}")

    def _dali(self, model: Model, stage: Stage, network: Network) -> Model:
        _declare_tensor(model, network)
        scheduling.schedule(model.config, stage, stage.max_batch_size, self._sizing)
        _set(model, num_threads=stage.threads)
        return model

    def _onnx(self, model: Model, stage: Stage, network: Network, execution: Execution) -> Model:
        _declare_tensor(model, network)
        max_batch_size = stage.max_batch_size if network.batches else 1
        scheduling.schedule(model.config, stage, max_batch_size, self._sizing)
        scheduling.accelerate(model.config, execution, self._sizing, self._build)
        _set(model, intra_op_thread_count=stage.threads)
        if self._sizing.device == "gpu":
            # Heuristic. The default, an exhaustive search, stalls at every new batch size.
            _set(model, cudnn_conv_algo_search=1)
        return model


def _declare_tensor(model: Model, network: Network) -> None:
    """Gives TENSOR the type and dims of the graph's input. A warm-up takes the largest size."""
    tensor = network.model.graph.input[0].type.tensor_type
    is_folded = tensor.elem_type == TensorProto.UINT8
    data_type = schema.TYPE_UINT8 if is_folded else schema.TYPE_FP32
    dims = [dim.dim_value or -1 for dim in tensor.shape.dim[1:]]
    for declared in _declarations(model, "TENSOR"):
        declared.data_type = data_type
        declared.dims[:] = dims
    for sample in model.config.model_warmup:
        if "TENSOR" in sample.inputs:
            sample.inputs["TENSOR"].data_type = data_type
            sides = iter(network.size_hw)
            sample.inputs["TENSOR"].dims[:] = [next(sides) if dim < 0 else dim for dim in dims]


def _declare_slots(model: Model, detector: Network) -> None:
    _resize(model, "BOXES", detector.output_dims)
    for name in ("SCORES", "CLASS_IDS"):
        _resize(model, name, detector.output_dims[:1])


def _resize(model: Model, name: str, dims: Sequence[int]) -> None:
    for tensor in _declarations(model, name):
        tensor.dims[:] = dims


def _declarations(model: Model, name: str) -> list[Any]:
    return [each for each in (*model.config.input, *model.config.output) if each.name == name]


def _set(model: Model, **parameters: str | int) -> None:
    for key, value in parameters.items():
        model.config.parameters[key].string_value = str(value)
