"""Runs the real tritonserver from NVIDIA's nvidia-pytriton wheel, without Docker."""
