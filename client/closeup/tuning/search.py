"""Tries the settings of each network, and chooses among them."""

import logging
from dataclasses import dataclass
from pathlib import Path

from closeup import CloseupError, Progress
from closeup._jobs import sending
from closeup._jobs.inner_models import InnerModels
from closeup._progress import OnProgress
from closeup.tuning import trials, whole_cascades
from closeup.tuning.config_file import ConfigFile
from closeup.tuning.metrics import Metric
from closeup.tuning.report import FP32, Setting, Trial, TunedNetwork, TuningReport
from closeup_server.machine import cpu
from closeup_server.plan import execution
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.execution import Execution, Photos

_FEWEST_PHOTOS = 45
# A smaller gain may be noise, and is not worth a step away from FP32.
_WORTH_IT = 1.05
# From the nearest to FP32 to the farthest.
_SETTINGS = (
    Setting("fp32", "openvino"),
    Setting("bf16", "openvino"),
    Setting("int8"),
    Setting("int8", "openvino"),
)

log = logging.getLogger(__name__)


def sample(folder: Path) -> Photos:
    photos = execution.photos_in(folder)
    if len(photos.paths) < _FEWEST_PHOTOS:
        raise CloseupError(
            f"{folder} has {len(photos.paths)} different photos, and tuning needs "
            f"{_FEWEST_PHOTOS}. 100 to {execution.MOST_CALIBRATION_PHOTOS} are better."
        )
    return photos


def tune(
    file: ConfigFile,
    plan: Plan,
    photos: Photos,
    metrics: dict[str, Metric],
    on_progress: OnProgress,
) -> TuningReport:
    """Tunes each network that has a metric, and then the whole cascade. `plan` is in FP32."""
    log.info("Serving the cascade in FP32 on this %s", cpu.features().name)
    with trials.serving(plan) as fp32, trials.quiet_builds():
        results = dict(sending.accepted(sending.send(fp32.client, photos.paths, Path, on_progress)))
        held_out = {each: results[each] for each in photos.held_out if each in results}
        usable = dict(metrics)
        for number, (table, metric) in enumerate(metrics.items()):
            if lack := metric.lack_of_objects(table, held_out, len(photos.paths)):
                # The default classifier sees few labels, and photos needn't show any of them.
                if file.source or not number:
                    raise CloseupError(lack)
                log.warning("%s It stays in FP32.", lack)
                del usable[table]
        search = _Search(file, plan, fp32, list(results), list(held_out))
        networks = [search.run(*each, on_progress) for each in usable.items()]
        if others := ", ".join(each for each in file.networks() if each not in metrics):
            remark = f"Left as they are, since they need whole photos: {others}"
            return TuningReport(networks, remark)
        own = {x.table: baseline(x.trials, x.least_kept, search.own(x.table)) for x in networks}
        return whole_cascades.compare(file, plan.layout, fp32, search.photos, networks, own)


def choose(tried: list[Trial], least_kept: float, own: Setting = FP32) -> Trial:
    """Picks the fastest that keeps enough, and never one that is slower than the file's `own`."""
    best = Trial(FP32)
    for each in tried:
        if each.kept >= least_kept and each.speed >= _WORTH_IT * best.speed:
            best = each
    return max(best, baseline(tried, least_kept, own), key=lambda each: each.speed)


def baseline(tried: list[Trial], least_kept: float, own: Setting) -> Trial:
    """The file's own setting, if it keeps enough and is no slower than FP32. Otherwise FP32."""
    sound = (x for x in tried if x.setting == own and x.kept >= least_kept and x.speed >= 1)
    return next(sound, Trial(FP32))


@dataclass(frozen=True)
class _Search:
    file: ConfigFile
    plan: Plan
    fp32: InnerModels  # It serves that plan.
    photos: list[Path]
    held_out: list[Path]  # Those of them that no INT8 build calibrates on.

    def own(self, table: str) -> Setting:
        """The setting that the user's file has."""
        setting = self.file.settings()[table]
        return setting._replace(trims_padding=setting.trims_padding and self._can_trim(table))

    def run(self, table: str, metric: Metric, on_progress: OnProgress) -> TunedNetwork:
        here = [x for x in _SETTINGS if not Execution(x.precision, x.accelerator).lacking_here("")]
        tried, most = [Trial(FP32)], len(here) + 3 * self._can_trim(table)

        def attempt(setting: Setting) -> None:
            tried.append(self._try(table, setting, metric))
            on_progress(Progress(table, len(tried) - 1, most, "settings", str(setting)))

        on_progress(Progress(table, 0, most, "settings"))
        for setting in here:
            attempt(setting)
        if self._can_trim(table):
            own = self.own(table)._replace(trims_padding=False)
            ran = [own] if any(x.setting == own and not x.failure for x in tried) else []
            for setting in dict.fromkeys([FP32, choose(tried, metric.least_kept).setting, *ran]):
                attempt(setting._replace(trims_padding=True))
        on_progress(Progress(table, most, most, "settings", has_ended=True))
        chosen = choose(tried, metric.least_kept, self.own(table))
        return TunedNetwork(table, metric.name, metric.least_kept, tried, chosen)

    def _can_trim(self, table: str) -> bool:
        return table == "detector" and bool(self.plan.detector_for("tune").source.family.size_step)

    def _try(self, table: str, setting: Setting, metric: Metric) -> Trial:
        name = table.partition(".")[2]
        part = self.plan.classifiers[name].route.part if name in self.plan.classifiers else None
        photos = self.held_out if setting.precision == "int8" else self.photos
        try:
            plan = self.file.plan({table: setting}, only=[table, f"parts.{part}"])
            with trials.serving(plan) as other:
                return Trial(setting, *trials.compare((self.fp32, other), name, metric, photos))
        except trials.FAILURES as error:
            return Trial(setting, speed=0, kept=0, failure=str(error))
