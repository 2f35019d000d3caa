"""A configuration with nothing left open."""
