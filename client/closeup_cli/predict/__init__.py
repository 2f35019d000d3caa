"""`closeup predict`."""
