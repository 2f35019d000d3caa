"""Reads what the labelled photos truly show."""
