"""Runs a cascade on folders of photos: results that resume, crops, sorting and blurring."""

from closeup.photos.blurring import blur
from closeup.photos.job import PhotoJob
from closeup.photos.summary import PhotoSummary

__all__ = ["PhotoJob", "PhotoSummary", "blur"]
