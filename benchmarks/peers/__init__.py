"""What people would use instead of Closeup, each written to be as fast as it can be."""
