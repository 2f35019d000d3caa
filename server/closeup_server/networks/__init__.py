"""Where a network comes from, and what it takes and gives."""
