"""The job that `closeup predict` runs."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from attrs import define, field

from closeup import Client, CloseupError, Result, UnavailableError, printable
from closeup._jobs import sending
from closeup._jobs.job import Job, optional_path, path_list
from closeup._jobs.servers import Server, Session, open_session
from closeup._outputs import labels
from closeup._outputs.blur.search import BlurSearch
from closeup._outputs.guard import Outputs, OverwriteError
from closeup._progress import OnProgress, ignore
from closeup.photos import (
    copies,
    formats,
    other_labels,
    own_folders,
    progress_file,
    results_file,
    upgrading,
)
from closeup.photos.blurring import BlurredFolder
from closeup.photos.dataset import check_folder, check_format, open_dataset
from closeup.photos.inputs import STANDARD_INPUT, Inputs, gather
from closeup.photos.paths import absolute, is_within
from closeup.photos.pictures import PictureWriter
from closeup.photos.sorting import Sorter, sorting_classifier
from closeup.photos.summary import PhotoSummary
from closeup.photos.writer import PhotoWriter
from closeup_server.files import file_kinds

log = logging.getLogger(__name__)


@define
class PhotoJob(Job):
    """Finds and classifies the objects in many photos, and writes what you ask for.

    >>> job = PhotoJob("photos/", out="results.csv", resume=True, crops="crops/")
    >>> print(job.run(client, classes=["dog"]))
    """

    paths: list[Path] = field(converter=path_list)
    """Photos, folders and patterns. "-" is a photo or a list of paths on standard input."""
    format: str | None = field(default=None, kw_only=True)
    """One of "table", "jsonl", "csv" and "coco". By default `out`'s suffix decides."""
    transparent: bool = field(default=False, kw_only=True)
    """Save the crops as PNG files in which only each object's mask shows."""
    resume: bool = field(default=False, kw_only=True)
    """Go on with `out` or `dataset` where an earlier run was interrupted."""
    sort: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """A folder for a copy of each photo, with a folder in it for each label."""
    sort_by: str | None = field(default=None, kw_only=True)
    """A classifier, or "detector". By default it is the first classifier."""
    link: bool = field(default=False, kw_only=True)
    """Sort links to the photos, not copies."""
    dataset: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """A folder for the photos and their labels, as a trainer or a labelling tool opens them."""
    dataset_format: str | None = field(default=None, kw_only=True)
    """One of "yolo", which is the default, "coco" and "label-studio"."""
    dataset_by: str | None = field(default=None, kw_only=True)
    """A classifier whose answers are the classes, or a part whose objects are the labelled ones."""
    concurrency: int = field(default=8, kw_only=True)
    """Photos in flight."""
    summary: PhotoSummary = field(init=False, factory=PhotoSummary)
    """The latest run's, also if that was interrupted."""

    def __attrs_post_init__(self) -> None:
        self._check_arguments(sort_by="sort", link="sort", transparent="crops")
        self._check_arguments(dataset_format="dataset", dataset_by="dataset")
        if self.resume and not (self.out or self.dataset):
            raise ValueError("--resume needs --out or --dataset")
        if self.dataset and self.blur:
            raise ValueError("--dataset shows what --blur hides. Run it on the blurred photos.")
        check_format(self.dataset_format)
        if self.out and os.path.exists(self.out) and not self.out.is_file():  # noqa: PTH110
            raise ValueError(f"--out must be a file, and {self.out} is not one")
        if self.concurrency < 1:
            raise ValueError(f"concurrency must be 1 or more, not {self.concurrency}")
        formats.name_for(self.format, self.out)

    def run(
        self,
        server: Server,
        *,
        on_result: Callable[[Path, Result], object] = ignore,
        on_failure: Callable[[Path, str], object] = ignore,
        on_progress: OnProgress = ignore,
        on_text: Callable[[str], object] = ignore,
        **parameters: Any,
    ) -> PhotoSummary:
        """Sends the photos to a `Client`'s server, or to a `LocalServer` that it starts.

        A bad photo goes to `on_failure` with the cause, and the rest go on. An error that would hit
        them all is raised. Without `out`, the results go to `on_text` in the job's format.
        The other keywords are the parameters of `Client.predict`.
        """
        self.summary = summary = PhotoSummary()
        inputs = gather(self.paths, self.crops)
        outputs = self._check_outputs(server, inputs)
        _count_files(inputs, summary, on_failure)
        if not inputs.photos:
            return summary
        with self._lock(), open_session(server, parameters) as session:
            client, empty, blurred = session.client, [], None
            if self.blur:
                search = BlurSearch(*session)
                blurred = BlurredFolder(self.blur, search, inputs, outputs)
                session = session._replace(parameters=search.parameters)
            with self._open_writer(session, inputs, outputs, blurred, on_text) as writer:
                options = {"concurrency": self.concurrency, **session.parameters}
                if session.cascade.has_masks and on_result is ignore and not self._writes_masks:
                    options["masks"] = False
                sent = sending.send(client, writer.to_do, inputs.source, on_progress, **options)
                for photo, outcome in sent:
                    if isinstance(outcome, Result):
                        cause = writer.add(photo, outcome)
                        empty += [photo] * (not outcome.objects)
                        on_result(photo, outcome)
                    else:
                        cause = writer.add_error(photo, _cause_of_failure(photo, outcome, client))
                    if cause:
                        on_failure(photo, cause)
            if empty and session.parameters.get("classes"):
                summary.advice = other_labels.describe(session, empty, inputs.source)
        return summary

    @property
    def _writes_masks(self) -> bool:
        is_json = formats.name_for(self.format, self.out) in ("jsonl", "coco")
        return bool(is_json or self.draw or self.transparent or self.dataset)

    def _check_outputs(self, server: Server, inputs: Inputs) -> Outputs:
        places = (self.out, self.report, self.draw, self.crops, self.sort, self.blur)
        if self.dataset:
            check_folder(self.dataset, inputs, places)
        if not any(places):
            return Outputs()
        given = [path for path, kind in inputs.files.items() if kind in ("photo", "video")]
        given += [Path("/dev/stdin")] * (STANDARD_INPUT in self.paths)
        progress = self.out and progress_file.path_for(self.out)
        listed = self.sort and self.sort / copies.FILE_NAME
        outputs = self._guard(server, given, [progress, listed], [self.draw, self.sort, self.blur])
        if self.out and file_kinds.has_image_suffix(self.out):
            raise OverwriteError(
                f"--out {self.out} is named as an image. For those there is --draw."
            )
        if self.sort:
            own_folders.require(self.sort, inputs, "--sort")
        if self.blur:
            own_folders.require(self.blur, inputs, "--blur")
            for name in ("out", "report", "draw", "crops", "sort"):
                if (place := getattr(self, name)) and is_within(place, self.blur):
                    raise CloseupError(f"--{name} shows what --blur hides. Put it elsewhere.")
        return outputs

    @contextmanager
    def _open_writer(
        self,
        session: Session,
        inputs: Inputs,
        outputs: Outputs,
        blurred: BlurredFolder | None,
        on_text: Callable[[str], object],
    ) -> Iterator[PhotoWriter]:
        # Mistakes are refused first, before the earlier results are overwritten.
        labels.check_crops_by(self.crops_by, session.cascade)
        if self.transparent and not session.parameters.get("masks", session.cascade.has_masks):
            raise CloseupError(
                "--transparent needs masks: a segmentation model, and no --no-masks."
            )
        pictures = PictureWriter(self, inputs, session.cascade, outputs, self.transparent)
        sort_by = sorting_classifier(session, self.sort_by, self.crops_by) if self.sort else None
        name = formats.name_for(self.format, self.out)
        form = formats.choose(name, session.cascade, inputs.photos)
        opened = results_file.to_callback(form, on_text)
        if self.out:
            settings = self._settings(session, name, sort_by)
            recheck = partial(
                upgrading.require_same_results, session.client, inputs, self.out, form, settings
            )
            opened = results_file.to_file(
                form, self.out, settings, inputs.stamps, self.resume, recheck
            )
        adding = open_dataset(self.dataset, self.dataset_format, self.dataset_by, session, inputs)
        with adding as dataset, opened as results:
            self.summary.can_resume = bool(self.out or dataset)
            sorter = None
            if self.sort:
                sorter = Sorter(self.sort, sort_by, self.link, inputs, results.earlier, outputs)
            if self.blur:
                own_folders.make(self.blur, inputs)
            pictures.begin(results.earlier, sorter, blurred)
            # A photo is done once each output that keeps a record has it.
            records = [results.is_finished] if self.out else []
            records += [dataset.has] if dataset else []
            to_do = [x for x in inputs.photos if not (self.resume and all(y(x) for y in records))]
            writer = PhotoWriter(inputs, to_do, results, pictures, dataset, self.summary)
            with writer.reporting(self.report):
                yield writer
        self.summary.can_resume = False

    def _settings(self, session: Session, format_name: str, sort_by: str | None) -> dict[str, Any]:
        """What must stay the same for a run to resume."""
        folders = {
            x: absolute(y) for x in ("draw", "crops", "sort", "blur") if (y := getattr(self, x))
        }
        choices: dict[str, Any] = {"sort_by": sort_by} if self.sort else {}
        choices |= {"transparent": True} if self.transparent else {}
        return {
            "build": session.cascade.build,
            "output": format_name,
            "parameters": session.parameters,
            "pictures": {**folders, **choices, "crops_by": self.crops_by} if folders else None,
        }


def _count_files(
    inputs: Inputs, summary: PhotoSummary, on_failure: Callable[[Path, str], object]
) -> None:
    """Reports what is known before any photo is sent."""
    for path, kind in inputs.files.items():
        if isinstance(kind, OSError):
            summary.failed[path] = sending.cause(kind)
            on_failure(path, summary.failed[path])
        elif kind == "photo":
            summary.to_do += 1
        else:
            summary.skipped[kind] += 1
    if videos := [path for path, kind in inputs.files.items() if kind == "video"]:
        first, more = printable(str(videos[0])), len(videos) - 1
        what = f"{first} and {more} more are videos" if more else f"{first} is a video"
        log.warning("%s. `closeup predict` takes photos; use `closeup track`.", what)


def _cause_of_failure(photo: Path, error: CloseupError, client: Client) -> str | None:
    """Why a photo failed, or None if it never was one. Raises if the rest would fail too."""
    if sending.is_about_parameters(error):
        raise error
    if isinstance(error, UnavailableError):
        client.wait_until_ready(2)
    # The shell's * brings other files along.
    is_named_as_image = file_kinds.has_image_suffix(photo) or photo == STANDARD_INPUT
    is_no_image = error.code in ("image_unrecognised", "image_empty", "file_too_large")
    if is_no_image and not is_named_as_image and not file_kinds.holds_image(photo):
        return None
    return sending.cause(error)
