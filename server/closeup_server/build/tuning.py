"""Chooses between two forms of an FP32 classifier by timing both, as TensorRT picks kernels."""

import statistics
import time

import numpy as np

from closeup_runtime.tensors import Array
from closeup_server.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server.graphs import winograd
from closeup_server.graphs.graph import Graph, Network
from closeup_server.plan.sizing import Stage

_TURNS = 9
_WORTHWHILE = 0.97


def fastest(network: Network, stage: Stage) -> Network:
    """Whether Winograd's form wins depends on the CPU, and on the layers around it."""
    rewritten = winograd.rewrite(network)
    if rewritten is None:
        return network
    batch = stage.max_batch_size if network.batches else 1
    images = np.random.default_rng(0).standard_normal((batch, 3, *network.size_hw), np.float32)
    plain, other = (_Trial(each, stage.threads, images) for each in (network, rewritten))
    if not np.allclose(other.output, plain.output, atol=1e-4 * np.abs(plain.output).max()):
        return network
    # In alternating turns, because a machine's speed drifts.
    ratio = statistics.median(other.seconds() / plain.seconds() for _ in range(_TURNS))
    return rewritten if ratio < _WORTHWHILE else network


class _Trial:
    def __init__(self, network: Network, threads: int, images: Array) -> None:
        graph = Graph(network.size_hw)
        model = graph.as_network(graph.run(network), network.output_dims).model
        self._session = OnnxRuntimeSession(model.SerializeToString(), threads)
        self._images = images
        self.output = self._run()

    def seconds(self) -> float:
        start = time.perf_counter()
        self._run()
        return time.perf_counter() - start

    def _run(self) -> Array:
        return self._session.run(["output"], {Graph.input: self._images})[0]
