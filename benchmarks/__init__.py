"""Closeup beside the other ways to serve a cascade. docs/performance.md gives the method."""

import os
import sys

# Nothing phones home, in this process or in those that it starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
