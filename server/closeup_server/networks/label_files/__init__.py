"""Reads class names from the files that training tools write. A fault is a ValueError."""
