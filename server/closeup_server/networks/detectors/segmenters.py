"""A segmentation model as a network with one output: its table of boxes, then its prototypes."""

import math
from dataclasses import replace
from functools import cache

from closeup_server.graphs.boxes import Detections
from closeup_server.graphs.graph import Graph, Network
from closeup_server.networks.detectors.joining import Prototypes
from closeup_server.networks.detectors.source import Source
from closeup_server.networks.exports import adapt, export, several


def with_prototypes(source: Source, table: str, prototypes: Prototypes) -> Source:
    """`table` is the name of the output that `source` has so far."""
    dims = source.load().output_dims

    # Loading waits until a build needs it, which a cached one doesn't.
    @cache
    def load() -> Network:
        outputs = {table: dims, prototypes.name: (prototypes.channels, *prototypes.size_hw)}
        whole, name = several.packed(export.read(source.weights), outputs)
        return adapt.to_network(whole, source.size_hw, name)

    return replace(source, load=load, table_dims=dims)


def table_in(graph: Graph, packed: str, dims: tuple[int, ...]) -> str:
    return graph.op("Reshape", graph.columns(packed, 0, math.prod(dims)), [0, *dims])


def add_prototypes(
    graph: Graph, found: Detections, packed: str, dims: tuple[int, ...], pixels: int
) -> Detections:
    """`dims` are the table's."""
    first, channels = math.prod(dims), found.extras.count
    flat = graph.columns(packed, first, first + channels * pixels)
    by_pixel = graph.op(
        "Transpose", graph.op("Reshape", flat, [0, channels, pixels]), perm=[0, 2, 1]
    )
    return replace(found, extras=replace(found.extras, prototypes=by_pixel, pixels=pixels))
