"""Detector families, a file for each."""
