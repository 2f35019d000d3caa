"""Builds a cascade into a model repository for Triton."""

from closeup.repository.job import Repository, build_repository

__all__ = ["Repository", "build_repository"]
