"""`closeup bench`: NVIDIA's perf_analyzer sends the load, and Triton's statistics explain it."""
