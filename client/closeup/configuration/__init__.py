"""Writes a commented closeup.toml from what ONNX files say about themselves."""

from closeup.configuration.job import WrittenConfig, write_config

__all__ = ["WrittenConfig", "write_config"]
