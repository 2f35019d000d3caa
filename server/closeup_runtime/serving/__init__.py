"""What the public models do around the cascade: admission, isolation and metrics."""
