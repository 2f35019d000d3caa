"""Plots each setting's speed against what it keeps."""

from pathlib import Path

from matplotlib.figure import Figure

from closeup._outputs.guard import PNG_METADATA
from closeup.tuning.report import TunedNetwork


def save(networks: list[TunedNetwork], path: Path) -> None:
    figure = Figure(figsize=(7, 3.4 * len(networks)), layout="constrained")
    for axes, (table, measure, least_kept, trials, chosen) in zip(
        figure.subplots(len(networks), squeeze=False)[:, 0], networks, strict=True
    ):
        ran = sorted((each for each in trials if not each.failure), key=lambda each: each.speed)
        for number, each in enumerate(ran):
            point, is_chosen = (each.speed, 100 * each.kept), each == chosen
            colour = "tab:green" if is_chosen else "tab:gray"
            axes.plot(*point, "*" if is_chosen else "o", color=colour, markersize=7 + 7 * is_chosen)
            # Above and below in turn, since many lie side by side near 100%.
            offset = (0, -15 if number % 2 else 9)
            axes.annotate(
                str(each.setting), point, offset, textcoords="offset points", ha="center", size=8
            )
        axes.axhline(100 * least_kept, color="tab:red", linestyle="--", label="tolerance")
        axes.margins(0.2, 0.25)
        axes.set(title=table, xlabel="Speed, over FP32", ylabel=f"Of its {measure} kept, %")
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left")
    figure.savefig(path, dpi=110, metadata=PNG_METADATA)
