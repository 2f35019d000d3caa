"""Tries the settings of one network, and chooses among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from closeup_cli.tune import settings, trials
from closeup_cli.tune.config_file import ConfigFile
from closeup_cli.tune.judges import Judge
from closeup_cli.tune.settings import PLAIN, Setting
from closeup_cli.tune.trials import Side, Trial
from closeup_server.errors import BuildError, ConfigError, StartError
from closeup_server.plan.cascade_plan import Plan

# A smaller gain may be noise, and is not worth a step away from FP32.
_WORTH_IT = 1.05


def choose(tried: list[Trial], least_kept: float) -> Trial:
    best = Trial(PLAIN)
    for each in tried:
        if each.kept >= least_kept and each.speed >= _WORTH_IT * best.speed:
            best = each
    return best


@dataclass(frozen=True)
class Search:
    file: ConfigFile
    plan: Plan  # In FP32 throughout.
    plain: Side  # It serves that plan.
    photos: list[Path]
    held_out: list[Path]  # Those of them that no INT8 build calibrates on.

    def most_trials(self, table: str) -> int:
        return len(settings.supported()) + 2 * self._can_trim(table)

    def run(self, table: str, judge: Judge) -> Iterator[Trial]:
        done = [Trial(PLAIN)]
        for setting in settings.supported():
            done.append(self._try(table, setting, judge))
            yield done[-1]
        if self._can_trim(table):
            for setting in dict.fromkeys([PLAIN, choose(done, judge.least_kept).setting]):
                yield self._try(table, setting._replace(trims_padding=True), judge)

    def _can_trim(self, table: str) -> bool:
        return table == "detector" and bool(self.plan.detector_for("tune").source.family.size_step)

    def _try(self, table: str, setting: Setting, judge: Judge) -> Trial:
        name = table.partition(".")[2]
        part = self.plan.classifiers[name].route.part if name in self.plan.classifiers else None
        changed = dict.fromkeys(self.file.networks(), PLAIN) | {table: setting}
        photos = self.held_out if setting.precision == "int8" else self.photos
        try:
            with trials.serving(self.file.plan(changed, only=[table, f"parts.{part}"])) as other:
                return Trial(setting, *trials.compare((self.plain, other), name, judge, photos))
        except (BuildError, ConfigError, StartError) as error:
            return Trial(setting, speed=0, kept=0, failure=str(error))
