"""Reads video files, streams and cameras as frames. Most of it needs the [video] extra."""
