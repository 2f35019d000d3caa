"""Finds the fastest settings for this CPU that keep a cascade's answers."""

from closeup.tuning.job import tune_cascade
from closeup.tuning.report import TuningReport

__all__ = ["TuningReport", "tune_cascade"]
