"""Requests to Triton over gRPC and HTTP, with their retries."""
