"""The job that `closeup check` runs."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from closeup import CloseupError
from closeup._jobs import reads, sending, servers
from closeup._jobs.inner_models import InnerModels
from closeup._jobs.job import optional_path, path_list
from closeup._outputs.guard import Outputs
from closeup._progress import OnProgress, ignore
from closeup._types import FilePath
from closeup.accuracy.check.report import CheckReport
from closeup_server import extras
from closeup_server.files.photo_files import spread

_MOST_PHOTOS = 50


def check_cascade(
    paths: FilePath | Iterable[FilePath],
    *,
    config: FilePath | None = None,
    url: str | None = None,
    out: FilePath | None = None,
    on_progress: OnProgress = ignore,
) -> CheckReport:
    """Compares a served cascade with a plain loop over its unedited networks, stage by stage.

    It samples the photos and folders in `paths`, and starts a server for `config` unless `url`
    names the gRPC port of one. The folder `out` gets a sheet of crops for each classifier.
    """
    extras.require_server()
    from closeup.accuracy.check.comparison import Comparison
    from closeup_server import local
    from closeup_server.config import DEFAULT, load

    servers.check_url(url, needs_grpc=True)
    names = (load(Path(config)) if config else DEFAULT).classifiers
    sheets = {name: Path(out, f"{name}.png") for name in names} if out else {}
    photos = reads.photos_apart_from(list(sheets.values()), path_list(paths))
    outputs = Outputs([*photos, *reads.of_cascade(config)])
    outputs.check(*sheets.values())
    plan = local.local_plan(optional_path(config))
    with servers.serving(plan, url) as client, closing(InnerModels(client)) as inner:
        if out:
            Path(out).mkdir(parents=True, exist_ok=True)
        comparison = Comparison(plan, inner)
        # One at a time, as the inner models are asked: other photos in a batch could move scores.
        sent = sending.send(client, spread(photos, _MOST_PHOTOS), Path, on_progress, concurrency=1)
        for path, result in sending.accepted(sent):
            comparison.add(path, result)
    stages = comparison.rows()
    if not stages["decoding"].compared:
        raise CloseupError("The server accepts none of these photos.")
    saved = {
        each.name: outputs.save_picture(each.sheet.picture(), [sheets[each.name]])
        for each in comparison.classifiers
        if out and each.sheet.tiles
    }
    return CheckReport(stages, comparison.shares(), comparison.mirror_test.advice(), saved)
