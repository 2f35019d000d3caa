"""Runs a cascade on folders of photos: results that resume, pictures, crops and sorting."""

from closeup.photos.job import PhotoJob
from closeup.photos.summary import PhotoSummary

__all__ = ["PhotoJob", "PhotoSummary"]
