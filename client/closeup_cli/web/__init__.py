"""`closeup web`: a page to try the cascade on, and plain HTTP in front of Triton."""
