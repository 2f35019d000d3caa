"""Builds Closeup's model repository and serves it without Docker. Not public."""

import os

# These libraries report usage unless this is set before they load. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
