"""The list of the families."""

from closeup_server.networks.detectors import end_to_end, yolov5, yolov8, yolox

# Those that an ONNX file can belong to.
FAMILIES = (yolox.FAMILY, yolox.DECODED, yolov5.FAMILY, yolov8.FAMILY, end_to_end.FAMILY)
# What `family` can be in closeup.toml.
NAMES = tuple(dict.fromkeys(name for each in FAMILIES for name in each.names))
