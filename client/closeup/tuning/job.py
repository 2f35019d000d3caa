"""The job that `closeup tune` runs."""

import logging
import os
from pathlib import Path

from closeup import CloseupError
from closeup._jobs import reads
from closeup._jobs.job import optional_path
from closeup._outputs.guard import Outputs
from closeup._progress import OnProgress, ignore
from closeup._types import FilePath
from closeup.accuracy.truth.boxes import BoxFiles
from closeup.tuning.report import TuningReport
from closeup_server import extras
from closeup_server.files import photo_files

log = logging.getLogger(__name__)


def tune_cascade(
    photos: FilePath,
    out: FilePath,
    *,
    config: FilePath | None = None,
    tolerance: float | None = None,
    coco: FilePath | None = None,
    yolo: FilePath | None = None,
    yolo_names: FilePath | None = None,
    classifier: str | None = None,
    on_progress: OnProgress = ignore,
) -> TuningReport:
    """Tries each network's settings on a folder of photos, and writes the fastest to `out`.

    A network may lose `tolerance` percent of its FP32 answers: by default 3, or 1.5 by labels.
    Those are given as for `evaluate_detector` or `evaluate_classifier`. It needs the [eval] extra.
    """
    boxes = BoxFiles.of(coco, yolo, yolo_names)
    if any(boxes) and classifier is not None:
        raise ValueError("the photos have either labelled boxes or a classifier's folders")
    if tolerance is not None and not 0 <= tolerance < 100:
        raise ValueError(f"tolerance must be a percentage from 0 to 99, not {tolerance}")
    extras.require_server()
    with extras.needed("eval"):
        from closeup.tuning import metrics, plot, saving, search
        from closeup.tuning.config_file import ConfigFile

    folder, source = Path(photos), optional_path(config)
    target, picture = _checked_out(Path(out), source), Path(out).with_suffix(".tune.png")
    outputs = Outputs([*boxes, *reads.of_cascade(source), *photo_files.sort_out(folder)[0]])
    outputs.check(picture)
    sample, file = search.sample(folder), ConfigFile(source, target, folder)
    tables, plan = list(file.networks()), file.plan({})
    by_table = metrics.for_cascade(tables, plan, folder, boxes, classifier, tolerance)
    report = search.tune(file, plan, sample, by_table, on_progress)
    try:
        report.config = saving.save(file, report.settings, report.layout)
        outputs.check(picture)
        plot.save(report.networks, picture)
    except (CloseupError, OSError):
        # They took minutes to measure.
        log.warning("%s", report)
        raise
    report.plot, report.ok = picture, report.config == target
    return report


def _checked_out(out: Path, config: Path | None) -> Path:
    """The file to write. For a link to the configuration, that file: its paths start from there."""
    if config and out.exists() and config.exists() and out.samefile(config):
        out = config
    elif os.path.lexists(out):
        raise CloseupError(f"{out} exists already. Remove it, or give --out another name.")
    if not os.access(out.parent, os.W_OK):
        raise CloseupError(f"{out} can't be written: its folder is missing or read-only.")
    return out
