"""Writes a job's photos and their objects as a data set for a trainer or a labelling tool."""

from closeup.photos.dataset.folder import Dataset, check_folder, check_format, open_dataset

__all__ = ["Dataset", "check_folder", "check_format", "open_dataset"]
