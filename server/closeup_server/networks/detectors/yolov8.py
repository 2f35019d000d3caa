"""YOLOv8 and its successors, as Ultralytics exports them without NMS: a column for each box."""

from closeup_runtime.tensors import Array
from closeup_server.graphs.graph import Graph, Network, Normalisation, Size
from closeup_server.graphs.nms import Candidates
from closeup_server.networks.detectors.family import (
    Boxes,
    Family,
    Letterbox,
    are_pixels,
    are_scores,
    cell_counts,
    corners,
)


def _fits(network: Network) -> bool:
    match network.output_dims:
        case (rows, columns) if rows < columns or columns in cell_counts(network.size_hw):
            sample = network.samples[0]
            return rows > 4 and are_pixels(sample[:4]) and are_scores(sample[4:])
    return False


def _decode(graph: Graph, output: str, network: Network) -> Candidates:
    fields, count = network.output_dims
    rows = graph.op("Transpose", output, perm=[0, 2, 1])
    return Candidates(count, graph.columns(rows, 0, 4), graph.columns(rows, 4, fields))


def _decode_plainly(output: Array, _size_hw: Size) -> Boxes:
    return corners(output[:4].T), output[4:].max(axis=0), output[4:].argmax(axis=0)


FAMILY = Family(
    # YOLOv5u has this head, and so have YOLOv10 and YOLO26 when exported with end2end=False.
    names=("yolov8", "yolo11", "yolov5", "yolov10", "yolo26"),
    letterbox=Letterbox("centred"),
    normalisation=Normalisation(std=(255, 255, 255)),
    layout="[4 + classes, boxes]",
    fits=_fits,
    count_classes=lambda network: network.output_dims[0] - 4,
    decode=_decode,
    decode_plainly=_decode_plainly,
)
