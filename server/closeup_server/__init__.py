"""Builds Closeup's model repository and serves it without Docker. Not public."""

import os

# ONNX Runtime reports usage unless this is set before it starts. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
