"""What `closeup tune` does."""

import logging
import os
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from closeup import CloseupError, Result
from closeup_cli import sending
from closeup_cli.tune import agreement, judges, report, trials
from closeup_cli.tune.config_file import ConfigFile
from closeup_cli.tune.judges import Judge
from closeup_cli.tune.report import Tuned
from closeup_cli.tune.search import Search, choose
from closeup_cli.tune.settings import PLAIN
from closeup_cli.tune.trials import Trial
from closeup_server.machine import cpu
from closeup_server.plan import execution
from closeup_server.plan.cascade_plan import Plan

# Among the third of the photos that is held out. With fewer, one object outweighs the tolerance.
_FEWEST_OBJECTS = 30
_FEWEST_PHOTOS = 45

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    _check_out(args.out, args.config)
    photos = execution.photos_in(args.photos)
    if len(photos.paths) < _FEWEST_PHOTOS:
        raise CloseupError(
            f"{args.photos} has {len(photos.paths)} different photos, and tuning needs "
            f"{_FEWEST_PHOTOS}. 100 to {execution.MOST_CALIBRATION_PHOTOS} are better."
        )
    file = ConfigFile(args.config, args.out, args.photos)
    tables = file.networks()
    plan = file.plan(dict.fromkeys(tables, PLAIN))
    by_table = {table: judges.for_network(table, plan, args) for table in tables}

    log.info("Serving the cascade in FP32 on this %s", cpu.features().name)
    with trials.serving(plan) as plain, trials.quiet_builds():
        results = dict(sending.accepted(sending.send(plain.client, photos.paths)))
        held_out = [each for each in photos.held_out if each in results]
        for table in tables:
            _check_objects(table, plan, [results[each] for each in held_out], len(results))
        search = Search(file, plan, plain, list(results), held_out)
        networks = _tune(search, by_table)
        print(report.text(networks), flush=True)

        chosen = {each.table: each.chosen.setting for each in networks}
        log.info("Serving the tuned cascade")
        with trials.serving(file.plan(chosen)) as tuned:
            before, after = trials.throughputs((plain, tuned), search.photos)
    _write(args.out, file.text(chosen))
    print(
        f"\nThe tuned cascade serves {after:.1f} photos a second, and FP32 {before:.1f}: "
        f"{after / before:.2f} times as many."
    )
    report.plot(networks, picture := args.out.with_suffix(".tune.png"))
    log.info("The configuration is in %s, and the plot in %s", args.out, picture)
    return 0


def _check_out(out: Path, config: Path | None) -> None:
    if os.path.lexists(out) and not (config and out.exists() and out.samefile(config)):
        raise CloseupError(f"{out} exists already. Remove it, or give --out another name.")
    if not os.access(out.parent, os.W_OK):
        raise CloseupError(f"{out} can't be written: its folder is missing or read-only.")


def _check_objects(table: str, plan: Plan, results: list[Result], photos: int) -> None:
    name = table.partition(".")[2]
    if classifier := plan.classifiers.get(name):
        objects = (x for each in results for x in agreement.objects_of(each, classifier.route.part))
        count = sum(name in (*each.classifications, *each.features) for each in objects)
    else:
        objects = (x for each in results for x in agreement.objects_of(each, name or None))
        count = sum(each.class_id >= 0 for each in objects)
    if count < _FEWEST_OBJECTS:
        needed = f"about {photos * _FEWEST_OBJECTS // count + 1} such" if count else "other"
        raise CloseupError(
            f"[{table}] has {count} objects in the {len(results)} photos that are kept back from "
            f"calibration, and tuning needs {_FEWEST_OBJECTS}. That takes {needed} photos."
        )


def _tune(search: Search, by_table: dict[str, Judge]) -> list[Tuned]:
    networks, total = [], sum(map(search.most_trials, by_table))
    with tqdm(total=total, unit=" settings", leave=False, disable=None) as progress:
        for table, judge in by_table.items():
            progress.set_description(table)
            tried = [Trial(PLAIN)]
            for trial in search.run(table, judge):
                tried.append(trial)
                progress.update()
                if progress.disable:
                    log.info("Tried %s for %s", trial.setting, table)
            chosen = choose(tried, judge.least_kept)
            networks.append(Tuned(table, judge.measure, judge.least_kept, tried, chosen))
    return networks


def _write(out: Path, text: str) -> None:
    """Whole or not at all, since it may replace the user's own file."""
    target = out.resolve()
    scratch = target.with_name(f".{target.name}.tuned")
    scratch.write_text(text, encoding="utf-8", newline="")
    scratch.replace(target)
