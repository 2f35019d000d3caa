"""3x3 convolutions by Winograd's algorithm, written in ordinary ONNX operators.

A 4x4 tile of the output then takes 36 multiplications for each pair of channels, not 144, and a
2x2 tile 16, not 36. ONNX Runtime has no such CPU kernel. Results differ by FP32's rounding alone.
"""

import math
from dataclasses import replace
from itertools import compress

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

from closeup_runtime.tensors import Array
from closeup_server.graphs import work
from closeup_server.graphs.graph import Graph, Network, Size
from closeup_server.graphs.simplify import simplify

# Below these, moving the data and the larger weights costs more than the multiplications saved.
_FEWEST_CHANNELS = 64
_FEWEST_TILES = 36
_TILE_SIDES = (4, 2)


def rewrite(network: Network, least_share: float = 0) -> Network | None:
    """None unless the convolutions that suit have more than this share of the work."""
    graph = Graph(network.size_hw)
    result = graph.as_network(graph.run(simplify(network)), network.output_dims)
    proto = graph.model.graph
    shapes = work.shapes_in(graph.model)
    constants = {each.name: numpy_helper.to_array(each) for each in proto.initializer}
    nodes = list(proto.node)
    tiles = [_tile_side(node, constants, shapes) for node in nodes]
    counts = [work.of_node(node, shapes) for node in nodes]
    if not sum(compress(counts, tiles)) / max(sum(counts), 1) > least_share:
        return None

    del proto.node[:]
    for node, tile in zip(nodes, tiles, strict=True):
        if tile:
            x, kernel, *bias = filter(None, node.input)
            height, width = shapes[x][2:]
            y = _convolve(graph, x, (height, width), constants[kernel], tile)
            if bias:
                y = graph.op("Add", y, *bias)
            # ONNX Runtime cancels this against the next convolution's first transpose.
            node = helper.make_node("Transpose", [y], node.output, perm=[2, 3, 0, 1])
        proto.node.append(node)
    graph.drop_unused_constants()
    return replace(result, batches=network.batches)


def _tile_side(
    node: onnx.NodeProto, constants: dict[str, Array], shapes: dict[str, list[int]]
) -> int | None:
    """None for a node that stays as it is."""
    if node.op_type != "Conv" or node.input[1] not in constants:
        return None
    kernel, pixels = constants[node.input[1]], math.prod(shapes.get(node.input[0], [])[2:])
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    plain = {"strides": [1, 1], "dilations": [1, 1], "group": 1}
    suits = (
        kernel.dtype == np.float32
        and kernel.shape[2:] == (3, 3)
        and attributes.get("pads") == [1] * 4
        and all(attributes.get(key, value) == value for key, value in plain.items())
        and min(kernel.shape[:2]) >= _FEWEST_CHANNELS
    )
    return next((side for side in _TILE_SIDES if suits and pixels >= _FEWEST_TILES * side**2), None)


def _convolve(graph: Graph, x: str, size_hw: Size, kernel: Array, tile: int) -> str:
    """From [batch, channels, height, width] to [height, width, batch, filters].

    With pixels on the first axis, cutting windows and joining tiles are each one Gather of rows.
    """
    window, (filters, channels) = tile + 2, kernel.shape[:2]
    of_kernel, to_tile = _evaluation(window, 3), _evaluation(window, tile).T
    of_window = np.linalg.inv(_evaluation(window, window)).T
    weights = np.einsum("ai,fcij,bj->abcf", of_kernel, kernel, of_kernel, optimize=True)
    windows, from_tiles = _indices(*size_hw, tile)

    def reshape(tensor: str, *shape: int) -> str:
        return graph.op("Reshape", tensor, shape)

    def along_both_sides(matrix: Array, tensor: str) -> str:
        tensor = graph.op("MatMul", matrix, reshape(tensor, window, -1))
        return graph.op("MatMul", matrix, reshape(tensor, len(matrix), window, -1))

    x = reshape(graph.op("Transpose", x, perm=[2, 3, 0, 1]), math.prod(size_hw), -1)
    x = along_both_sides(of_window, graph.op("Gather", graph.op("Pad", x, [0, 0, 1, 0]), windows))
    y = graph.op("MatMul", reshape(x, window, window, -1, channels), weights)
    y = reshape(along_both_sides(to_tile, y), windows[0, 0].size * tile**2, -1, filters)
    return graph.op("Gather", y, from_tiles)


def _evaluation(points: int, terms: int) -> Array:
    """From a polynomial's coefficients to its values at so many points, the last at infinity."""
    finite = np.vander([0, 1, -1, 2, -0.5][: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]]).astype(float)


def _indices(height: int, width: int, tile: int) -> tuple[Array, Array]:
    """The pixel at each place of each window, and the place in the tiles of each pixel."""
    down, across = math.ceil(height / tile), math.ceil(width / tile)
    # Outside the map stands the row of zeros that follows its pixels.
    pixels = np.full((down * tile + 2, across * tile + 2), height * width)
    pixels[1 : height + 1, 1 : width + 1] = np.arange(height * width).reshape(height, width)
    windows = sliding_window_view(pixels, (tile + 2, tile + 2))[::tile, ::tile]
    places = np.arange(tile**2 * down * across).reshape(tile, tile, down, across)
    joined = places.transpose(2, 0, 3, 1).reshape(down * tile, across * tile)
    return windows.transpose(2, 3, 0, 1), joined[:height, :width]
