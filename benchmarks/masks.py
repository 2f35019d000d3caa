"""What 300 masks in a 48 MP photo cost, beside the same request with masks=false.

python -m benchmarks.masks
"""

import argparse
import io
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from benchmarks import calls, cascades
from closeup_runtime.settings import Limits
from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph

# Those of a YOLO segmentation model at its usual size.
_SIDE, _CELLS, _PROTOTYPES = 640, 8400, (32, 160, 160)
_PHOTO_WH = (8000, 6000)
_CONFIG = '[detector]\nmodel = "segmenter.onnx"\nlabels = ["thing"]\nnms_iou = 1\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layout", choices=cascades.LAYOUTS, default="ensemble")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    Image.new("RGB", _PHOTO_WH).save(photo := io.BytesIO(), "JPEG")
    for name, boxes in {
        "side by side": _side_by_side(),
        "each as large as the photo": _full(),
    }.items():
        with tempfile.TemporaryDirectory() as scratch:
            onnx.save(_segmenter(boxes), (folder := Path(scratch)) / "segmenter.onnx")
            plan = cascades.plan_of(cascades.in_layout(_CONFIG, args.layout), folder)
            with cascades.serving(cascades.build(plan, folder)) as running:
                # Without masks first, since a server keeps some of the memory that it has needed.
                without, with_masks = (
                    _measure(running, photo.getvalue(), masks, args.rounds)
                    for masks in (False, True)
                )
        print(f"{Limits.objects} objects, {name}:")
        for key in without:
            print(f"  {key}: {with_masks[key]:.2f} with masks, {without[key]:.2f} without")


def _measure(running: cascades.Running, photo: bytes, masks: bool, rounds: int) -> dict[str, float]:
    seconds = []
    with calls.sampling(running, 0.05) as samples:
        for _ in range(rounds):
            start = time.perf_counter()
            result = running.client.predict(photo, masks=masks)
            seconds.append(time.perf_counter() - start)
    if len(result.objects) != Limits.objects:
        raise SystemExit(f"The result has {len(result.objects)} objects.")
    return {
        "seconds": statistics.median(seconds),
        "the server's peak memory in GB": max(each for _, each, _ in samples),
        "the result in MB": len(json.dumps(result.to_dict())) / 1e6,
    }


def _side_by_side() -> Array:
    """Centres and sizes that cover the photo, which lies below 80 rows of padding."""
    corners = np.indices((20, 15)).reshape(2, -1).T * 32 + (0, 80)
    return np.hstack([corners + 16, np.full(corners.shape, 32)])


def _full() -> Array:
    return np.tile([320, 320, 640, 480], (Limits.objects, 1))


def _segmenter(boxes: Array) -> onnx.ModelProto:
    """Its masks are waves, with about three runs in each column of the photo."""
    random, (channels, height, width) = np.random.default_rng(0), _PROTOTYPES
    table = np.zeros((5 + channels, _CELLS))
    table[:4, : len(boxes)], table[4, : len(boxes)] = boxes.T, 0.9
    table[5:] = random.normal(size=(channels, _CELLS))
    waves = np.tensordot(random.uniform(-0.25, 0.25, (channels, 2)), np.indices((height, width)), 1)
    graph = Graph((_SIDE, _SIDE))
    zero = graph.op("Mul", graph.op("Slice", graph.image, [0] * 3, [1] * 3, [1, 2, 3]), 0.0)
    graph.output("table", graph.op("Add", table, graph.op("Squeeze", zero, [1])), table.shape)
    graph.output("prototypes", graph.op("Add", np.sin(waves), zero), _PROTOTYPES)
    return graph.model


if __name__ == "__main__":
    main()
