"""YOLOv8, as Ultralytics exports it without NMS: a column for each box."""

from closeup_server.detectors.family import Family, Letterbox
from closeup_server.graphs.graph import Graph, Network, Normalisation
from closeup_server.graphs.nms import Candidates


def _count_classes(network: Network) -> int | None:
    match network.output_dims:
        case (rows, columns) if 4 < rows < columns:
            return rows - 4
    return None


def _decode(graph: Graph, output: str, network: Network) -> Candidates:
    fields, count = network.output_dims
    rows = graph.op("Transpose", output, perm=[0, 2, 1])
    return Candidates(count, graph.columns(rows, 0, 4), graph.columns(rows, 4, fields))


FAMILY = Family(
    name="yolov8",
    letterbox=Letterbox("centred"),
    normalisation=Normalisation(std=(255, 255, 255)),
    layout="[4 + classes, boxes]",
    count_classes=_count_classes,
    decode=_decode,
)
