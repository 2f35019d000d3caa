"""From the bytes of an upload to a file that DALI can decode."""
