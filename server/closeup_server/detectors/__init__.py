"""Detector families, a file for each."""

from closeup_server.detectors import yolov8, yolox

# Those that closeup.toml can name for an ONNX file.
FAMILIES = {family.name: family for family in (yolox.FAMILY, yolov8.FAMILY)}
