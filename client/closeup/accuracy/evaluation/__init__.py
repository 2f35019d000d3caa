"""Measures the served cascade's accuracy on labelled photos."""
