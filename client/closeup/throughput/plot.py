"""Plots latency against throughput."""

from pathlib import Path

from matplotlib.figure import Figure

from closeup._outputs.guard import PNG_METADATA
from closeup.throughput.report import ThroughputReport


def save(report: ThroughputReport, path: Path) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes, rates = figure.subplots(), [level.photos_per_second for level in report.levels]
    for name in report.levels[0].latency_ms:
        axes.plot(rates, [x.latency_ms[name] for x in report.levels], marker="o", label=name)
    for level in report.levels:
        point = (level.photos_per_second, level.latency_ms["p50"])
        axes.annotate(str(level.concurrency), point, (7, -9), textcoords="offset points")
    axes.set(xlabel="Throughput, photos/s", ylabel="Latency, ms")
    axes.set(xlim=(0, 1.1 * max(rates)), ylim=(0, None))
    axes.set_title(f"{report.model}, by requests in flight", parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110, metadata=PNG_METADATA)
