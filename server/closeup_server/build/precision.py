"""A network in the precision that its table asks for."""

from closeup_server.errors import BuildError
from closeup_server.graphs import fp16
from closeup_server.graphs.graph import Network, nodes_in
from closeup_server.plan.execution import Execution

_QUANTISING = {"QuantizeLinear", "DynamicQuantizeLinear"}


def in_its_precision(network: Network, execution: Execution, table: str) -> Network:
    operators = {node.op_type for node in nodes_in(network.model.graph)}
    if execution.precision == "fp16" and operators & _QUANTISING:
        raise BuildError(f'{table} is quantised already. Remove precision = "fp16".')
    if execution.accelerator == "tensorrt" and "NonMaxSuppression" in operators:
        raise BuildError(f"{table} has its own NMS. For TensorRT, export it without.")
    # For TensorRT too: from version 11 on, it takes the precision from the graph alone.
    return fp16.convert(network) if execution.precision == "fp16" else network
