"""Exports with several inputs or outputs, brought to one of each."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from closeup_runtime.tensors import Array, Tensors
from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Size, nodes_in
from closeup_server.networks.exports import edits, quantised, trials
from closeup_server.networks.exports.export import Export, dims_of, dtype_of


class _Additions:
    """Nodes for a copy of an export, of the kinds that mean the same in every opset from 8 on."""

    def __init__(self, export: Export, prefix: str) -> None:
        self.model, self._prefix = edits.copy(export.model), prefix

    def op(self, op_type: str, *inputs: str | Array, output: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"{self._prefix}/{len(self.model.graph.node)}"
        self.model.graph.node.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def as_floats(self, tensor: str, dims: Sequence[int]) -> str:
        floats = self.op("Cast", tensor, to=TensorProto.FLOAT)
        return self.op("Reshape", floats, np.array([-1, *dims]))

    def end_with(self, tensor: str) -> None:
        del self.model.graph.output[:]
        self.model.graph.output.append(
            helper.make_tensor_value_info(tensor, TensorProto.FLOAT, None)
        )

    def _constant(self, value: Array) -> str:
        name = f"{self._prefix}/constant_{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(value, name))
        return name


def with_one_input(export: Export, size_hw: Size) -> Export:
    """An input for the size gets the image's width and height, and one for a mask gets ones."""
    if not export.side_inputs:
        return export
    new = _Additions(export, "closeup/inputs")
    batch = new.op("Gather", new.op("Shape", export.model.graph.input[0].name), np.array([0]))
    for each in export.side_inputs:
        _, *dims = dims_of(each)
        value = np.array(size_hw[::-1])
        if len(dims) == 2:
            value = np.ones([dim or side for dim, side in zip(dims, size_hw, strict=True)])
        shape = new.op("Concat", batch, np.array(value.shape), axis=0)
        new.op("Expand", value.astype(dtype_of(each)), shape, output=each.name)
    del new.model.graph.input[1:]
    return replace(export, model=new.model)


def outputs_for_noise(export: Export, size_hw: Size) -> Tensors:
    """Each output for one image, without its batch axis. Some exports of SCRFD have none."""
    model = edits.copy(export.model)
    # They may hold the size that it was exported at.
    del model.graph.value_info[:]
    for each in model.graph.output:
        each.type.tensor_type.ClearField("shape")
    shape = (*size_hw, export.channels) if export.channels_last else (export.channels, *size_hw)
    noise, image = np.random.default_rng(0).random((1, *shape)), model.graph.input[0]
    try:
        session = trials.open_session(quantised.fenced(model))
        first, second = (
            session.run(None, {image.name: (noise * most).astype(dtype_of(image))})
            for most in (1, 255)
        )
    except Exception as error:  # onnx and ONNX Runtime share no base class.
        raise BuildError(trials.explain(export, size_hw, error)) from error

    has_nms = any(node.op_type == "NonMaxSuppression" for node in nodes_in(model.graph))
    outputs = {}
    for name, one, other in zip(export.outputs, first, second, strict=True):
        has_batch = one.shape[:1] == (1,)
        if one.shape != other.shape or not one.size or (has_nms and not has_batch):
            raise trials.of_no_fixed_size(export, one)
        outputs[name] = one[0, ...] if has_batch else one
    return outputs


def joined(
    export: Export, names: Sequence[Sequence[str]], levels: Sequence[int], widths: Sequence[int]
) -> tuple[Export, str]:
    """With the one output [batch, sum of the levels' rows, sum of the widths], and its name."""
    new = _Additions(export, "closeup/joined")
    blocks = []
    for level, rows in zip(names, levels, strict=True):
        parts = (new.as_floats(x, (rows, width)) for x, width in zip(level, widths, strict=True))
        blocks.append(new.op("Concat", *parts, axis=2))
    new.end_with(name := new.op("Concat", *blocks, axis=1) if blocks[1:] else blocks[0])
    return replace(export, model=new.model), name


def packed(export: Export, outputs: dict[str, tuple[int, ...]]) -> tuple[Export, str]:
    """With all values of an image in one flat output, and its name."""
    new = _Additions(export, "closeup/packed")
    flat = (new.as_floats(name, [math.prod(dims)]) for name, dims in outputs.items())
    new.end_with(name := new.op("Concat", *flat, axis=1))
    return replace(export, model=new.model), name
