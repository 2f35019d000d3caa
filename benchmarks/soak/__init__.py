"""Good, damaged and huge uploads, disconnects, pauses, a starved CPU and killed processes."""
