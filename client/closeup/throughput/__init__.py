"""Measures a cascade's throughput and latency with NVIDIA's perf_analyzer."""

from closeup.throughput.install import install_perf_analyzer
from closeup.throughput.job import measure_throughput, perf_analyzer_commands
from closeup.throughput.report import ThroughputReport

__all__ = [
    "ThroughputReport",
    "install_perf_analyzer",
    "measure_throughput",
    "perf_analyzer_commands",
]
