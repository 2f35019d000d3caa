"""Which networks of a GPU repository take TensorRT without being told to.

On CUDA, ONNX Runtime keeps each convolution's plan for the last input size alone, and dynamic
batching changes that size all the time. One TensorRT engine serves every batch size.
"""

import logging
from dataclasses import replace
from typing import TypeVar

from closeup_server.graphs.graph import nodes_in
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.classifier_plan import ClassifierPlan
from closeup_server.plan.detector_plan import DetectorPlan

NetworkPlan = TypeVar("NetworkPlan", DetectorPlan, ClassifierPlan)

# Those of ordinary image networks. One that TensorRT lacks would cut the graph in two, and the
# model would not load, since the second part has no shape profile.
_OPERATORS = {
    *("Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat", "Constant", "Conv"),
    *(
        "ConstantOfShape",
        "ConvTranspose",
        "Div",
        "Erf",
        "Exp",
        "Expand",
        "Flatten",
        "Gather",
        "Gemm",
    ),
    *("GlobalAveragePool", "HardSigmoid", "HardSwish", "Identity", "LayerNormalization"),
    *("LeakyRelu", "MatMul", "MaxPool", "Mul", "Pad", "Pow", "PRelu", "ReduceMax", "ReduceMean"),
    *("ReduceSum", "Relu", "Reshape", "Resize", "Shape", "Sigmoid", "Slice", "Softmax", "Softplus"),
    *("Split", "Sqrt", "Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze"),
}

log = logging.getLogger(__name__)


def by_default(plan: Plan) -> Plan:
    classifiers = {x: _settled(f"classifiers.{x}", each) for x, each in plan.classifiers.items()}
    parts = {
        name: replace(each, detector=_settled(f"parts.{name}", each.detector))
        for name, each in plan.parts.items()
    }
    detector = plan.detector and _settled("detector", plan.detector)
    return replace(plan, detector=detector, parts=parts, classifiers=classifiers)


def _settled(table: str, plan: NetworkPlan) -> NetworkPlan:
    if plan.execution.accelerator:
        return plan
    network = plan.source.load()
    operators = [node.op_type for node in nodes_in(network.model.graph)]
    # A transformer's one convolution is planned quickly, and an unbatched network has one size.
    if operators.count("Conv") < 2 or not network.batches:
        return plan
    if isinstance(plan, DetectorPlan) and plan.trims_padding:
        cause = 'padding = "least" varies its input'
    elif unusual := set(operators) - _OPERATORS:
        cause = f"TensorRT may not run its {', '.join(sorted(unusual))}"
    else:
        log.info('%s takes TensorRT. To keep it on CUDA, set accelerator = "cuda".', table)
        return replace(plan, execution=replace(plan.execution, accelerator="tensorrt"))
    log.warning("%s stays on CUDA, where each change of batch size costs time: %s.", table, cause)
    return plan
