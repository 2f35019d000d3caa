"""The result of tuning."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from closeup._text import align

if TYPE_CHECKING:
    from closeup_server.config import Layout, Precision


class Setting(NamedTuple):
    """One way to run a network."""

    precision: "Precision" = "fp32"
    accelerator: str | None = None
    trims_padding: bool = False

    def __str__(self) -> str:
        runtime = "OpenVINO " if self.accelerator else ""
        return f"{runtime}{self.precision.upper()}{', least padding' * self.trims_padding}"


FP32 = Setting()


class Trial(NamedTuple):
    """How one setting of one network has done beside FP32."""

    setting: Setting
    speed: float = 1  # Over FP32's.
    kept: float = 1  # Of FP32's answers or accuracy.
    failure: str | None = None


class TunedNetwork(NamedTuple):
    """One network's trials. `measure` is what they must keep: agreement, mAP or accuracy."""

    table: str
    measure: str
    least_kept: float
    trials: list[Trial]
    chosen: Trial


@dataclass
class TuningReport:
    """What was tried, and what was chosen. `closeup tune` prints its text."""

    networks: list[TunedNetwork]
    conclusion: str
    layout: "Layout | None" = None
    """The faster one. None if the photos were crops, on which no whole cascade can be measured."""
    photos_per_second: dict[tuple[str, "Layout"], float] = field(default_factory=dict)
    """For "FP32", "your settings" and "the tuned settings", where they differ, in each layout."""
    config: Path | None = None
    plot: Path | None = None
    ok: bool = False
    """Whether `config` is the file that was asked for. If that changed meanwhile, it is kept."""

    @property
    def settings(self) -> dict[str, Setting]:
        """The chosen one for each network's table."""
        return {each.table: each.chosen.setting for each in self.networks}

    def __str__(self) -> str:
        rows, failures = [["network", "setting", "speed", "kept", "of its", ""]], []
        for table, measure, least_kept, trials, chosen in self.networks:
            for setting, speed, kept, failure in trials:
                verdict = "loses too much" * (kept < least_kept)
                cells = [f"{speed:.2f}x", f"{kept:.1%}", measure]
                cells.append("chosen" if setting == chosen.setting else verdict)
                if failure:
                    cells = ["-", "-", "", "can't run"]
                    failures.append(f"{table}, {setting}: {failure}")
                rows.append([table, str(setting), *cells])
        bars = dict.fromkeys(f"{100 * x.least_kept:g}% of its {x.measure}" for x in self.networks)
        tolerance = f"A setting must keep {', or '.join(bars)}. --tolerance changes that."
        return "\n".join([*align(rows), "", *failures, tolerance, self.conclusion])
