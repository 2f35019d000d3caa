"""A network in the precision that its table asks for."""

import logging

from closeup_server.errors import BuildError
from closeup_server.graphs import fp16
from closeup_server.graphs.graph import Network, nodes_in
from closeup_server.plan.execution import Execution

_QUANTISING = {"QuantizeLinear", "DynamicQuantizeLinear"}

log = logging.getLogger(__name__)


def in_its_precision(network: Network, execution: Execution, table: str) -> Network:
    operators = {node.op_type for node in nodes_in(network.model.graph)}
    if execution.precision == "fp16" and operators & _QUANTISING:
        raise BuildError(f'{table} is quantised already. Remove precision = "fp16".')
    if execution.accelerator != "tensorrt":
        return fp16.convert(network) if execution.precision == "fp16" else network
    if "NonMaxSuppression" in operators:
        raise BuildError(f"{table} has its own NMS. For TensorRT, export it without.")
    gives_pixels = table == "detector" and (network.samples > min(network.size_hw) / 2).any()
    if gives_pixels and execution.precision == "fp16":
        log.warning(
            "This detector's file decodes its own boxes, and TensorRT may do that in FP16, which "
            "moves a box by up to half a pixel of its input. Without TensorRT it stays in FP32."
        )
    return network
