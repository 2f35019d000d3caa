"""Holds the installer of perf_analyzer, under the name that the manual gives."""
