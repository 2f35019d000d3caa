"""The files that jobs write, and the guard that keeps them off the user's own."""
