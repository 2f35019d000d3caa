"""The jobs that `closeup eval` runs. They read the labels first, before any server starts."""

from pathlib import Path
from typing import TYPE_CHECKING

from closeup import CloseupError
from closeup._jobs import reads, servers
from closeup._jobs.job import optional_path
from closeup._outputs.guard import Outputs
from closeup._progress import OnProgress, ignore
from closeup._types import FilePath
from closeup.accuracy.evaluation.reports import ClassifierReport, DetectorReport
from closeup.accuracy.truth.boxes import BoxFiles
from closeup_server import extras

if TYPE_CHECKING:
    from closeup_server.plan.cascade_plan import Plan


def evaluate_detector(
    photos: FilePath,
    *,
    coco: FilePath | None = None,
    yolo: FilePath | None = None,
    yolo_names: FilePath | None = None,
    config: FilePath | None = None,
    url: str | None = None,
    out: FilePath | None = None,
    on_progress: OnProgress = ignore,
) -> DetectorReport:
    """Measures the detector's mAP on a folder of photos. It needs the [eval] extra.

    The boxes are in COCO's JSON `coco`, or in `yolo`: a folder of text files, or a data.yaml.
    It starts a server for `config` unless `url` names one. The folder `out` gets detector.json.
    """
    if not any(files := BoxFiles.of(coco, yolo, yolo_names)):
        raise ValueError("give the labelled boxes, as coco or yolo")
    plan = _plan(photos, config, url)
    from closeup.accuracy.evaluation import detection

    truth = detection.read_truth(plan, Path(photos), files)
    file = Path(out, "detector.json") if out else None
    Outputs([*truth.boxes, *truth.files, *files, *reads.of_cascade(config)]).check(file)
    with servers.serving(plan, url) as client:
        report = detection.evaluate(plan, client, truth, on_progress)
    if file:
        report.write_json(file)
    return report


def evaluate_classifier(
    photos: FilePath,
    classifier: str = "",
    *,
    config: FilePath | None = None,
    url: str | None = None,
    out: FilePath | None = None,
    on_progress: OnProgress = ignore,
) -> ClassifierReport:
    """Measures a classifier's accuracy on a folder of crops for each class, inside `photos`.

    Name the `classifier` if there are several. It starts a server for `config` unless `url` names
    one. The folder `out` gets the figures and the confusion matrix. It needs the [eval] extra.
    """
    plan = _plan(photos, config, url)
    from closeup.accuracy.evaluation import classification
    from closeup.accuracy.truth import crop_folders

    name = classification.choose(plan, classifier)
    truth = crop_folders.read(Path(photos), plan.classifiers[name])
    names = f"classifier_{name}.json", f"confusion_{name}.csv", f"confusion_{name}.png"
    files = [Path(out, each) for each in names] if out else []
    Outputs([*truth.classes, *reads.of_cascade(config)]).check(*files)
    with servers.serving(plan, url) as client:
        report = classification.evaluate(plan, client, name, truth, on_progress)
    if files:
        report.write_json(files[0])
        report.confusion.write_csv(files[1])
        classification.plot(report.confusion, files[2])
    return report


def _plan(photos: FilePath, config: FilePath | None, url: str | None) -> "Plan":
    """Asks for the extras, checks the arguments that both jobs have, and plans the cascade."""
    extras.require_server()
    with extras.needed("eval"):
        from closeup.accuracy.evaluation import classification, detection  # noqa: F401
    from closeup_server import local

    if not Path(photos).is_dir():
        raise CloseupError(f"There is no folder {photos}.")
    servers.check_url(url)
    return local.local_plan(optional_path(config))
