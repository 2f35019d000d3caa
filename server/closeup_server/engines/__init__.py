"""DALI, ONNX Runtime and OpenVINO on the CPU, for the embedded backends and for the builder."""
