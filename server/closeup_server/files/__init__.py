"""The user's files and Closeup's own folders."""
