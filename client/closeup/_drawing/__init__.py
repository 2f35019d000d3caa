"""Draws boxes and labels on pictures."""
