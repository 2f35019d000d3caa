"""Turns detections into tracks. Only entry.py, lines.py and records.py load without SciPy."""
