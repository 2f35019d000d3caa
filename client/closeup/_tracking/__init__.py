"""Turns detections into tracks. The clients load only entry.py, records.py and zones.py."""
