"""`closeup track`."""
