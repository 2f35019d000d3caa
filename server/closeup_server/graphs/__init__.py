"""Reads, builds and extends ONNX graphs."""
