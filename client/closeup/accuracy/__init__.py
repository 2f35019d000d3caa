"""Checks that a cascade is served correctly, and measures its accuracy on labelled photos."""

from closeup.accuracy.check.job import check_cascade
from closeup.accuracy.check.report import CheckReport
from closeup.accuracy.evaluation.job import evaluate_classifier, evaluate_detector
from closeup.accuracy.evaluation.reports import ClassifierReport, DetectorReport

__all__ = [
    "CheckReport",
    "ClassifierReport",
    "DetectorReport",
    "check_cascade",
    "evaluate_classifier",
    "evaluate_detector",
]
