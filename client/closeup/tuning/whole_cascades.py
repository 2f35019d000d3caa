"""Compares whole cascades under load, as the last step of tuning.

A network that is faster by itself can slow its cascade down, since they share the cores.
"""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from closeup._jobs.inner_models import InnerModels
from closeup.tuning import trials
from closeup.tuning.config_file import ConfigFile
from closeup.tuning.report import FP32, Trial, TunedNetwork, TuningReport
from closeup_server.config import Layout

# A smaller lead is noise, and no reason to change a file.
_WORTH_A_CHANGE = 1.02

log = logging.getLogger(__name__)


def compare(
    file: ConfigFile,
    layout: Layout,  # The file's, in which `fp32` serves.
    fp32: InnerModels,
    photos: list[Path],
    networks: list[TunedNetwork],
    own: dict[str, Trial],
) -> TuningReport:
    """Picks FP32, the user's `own` settings or the tuned ones, and a layout."""
    log.info("Serving the whole cascades in each layout")
    tuned = {each.table: each.chosen for each in networks}
    cascades = {"FP32": dict.fromkeys(tuned, Trial(FP32))}
    for name, chosen in (("your settings", own), ("the tuned settings", tuned)):
        if chosen not in cascades.values():
            cascades[name] = chosen
    unchanged = next(x for x in cascades if cascades[x] == own), layout

    servers = {("FP32", layout): fp32}
    with ExitStack() as stack:
        for key in ((name, each) for name in cascades for each in get_args(Layout)):
            try:
                if key not in servers:
                    settings = {table: each.setting for table, each in cascades[key[0]].items()}
                    plan = file.plan(settings, layout=key[1])
                    servers[key] = stack.enter_context(trials.serving(plan))
            except trials.FAILURES as error:
                log.warning("With %s, the %s layout can't serve this cascade: %s", *key, error)
        rates = dict(zip(servers, trials.throughputs(list(servers.values()), photos), strict=True))
    in_fp32, best = rates["FP32", layout], max(rates, key=rates.__getitem__)
    if rates.get(unchanged, 0) >= max(in_fp32, rates[best] / _WORTH_A_CHANGE):
        best = unchanged

    lines = []
    for name in dict.fromkeys(name for name, _ in (best, *rates)):
        keys = (key for key in sorted(rates) if key[0] == name)
        figures = (f"{key[1]} {rates[key]:.1f}{' (chosen)' * (key == best)}" for key in keys)
        title = "Photos a second in each layout" if name == best[0] else f"The same for {name}"
        lines.append(f"{title}: {', '.join(figures)}.")
    if (chosen := cascades[best[0]]) != tuned:
        lines.append("The settings that were fastest one by one don't make the cascade faster.")
    if best[0] == "FP32":
        lines.append("No setting that keeps the answers is faster than FP32 here.")
    else:
        lines.append(
            f"The tuned cascade serves {rates[best]:.1f} photos a second, "
            f"and FP32 {in_fp32:.1f}: {rates[best] / in_fp32:.2f} times as many."
        )
    networks = [each._replace(chosen=chosen[each.table]) for each in networks]
    return TuningReport(networks, "\n".join(lines), best[1], rates)
