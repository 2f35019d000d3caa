"""Lets a job go on whose progress file has format 1 or 2.

The same cascade had another `build` digest then. So some finished photos are sent again, and
their stored results must agree with today's.
"""

import logging
from itertools import starmap
from pathlib import Path
from typing import Any

from closeup import Client, CloseupError
from closeup._jobs import sending
from closeup.photos import progress_file, stored_objects
from closeup.photos.formats import Format
from closeup.photos.inputs import Inputs
from closeup.photos.progress_file import Entry
from closeup.photos.stored_objects import has_same_words, is_same
from closeup_server.files.photo_files import spread

# This many with the most objects, and as many from all over the job.
_PHOTOS = 24
# The release that wrote format 1 resampled its crops in another way, which moves a classifier's
# scores. On COCO photos, 95% of ResNet-18's labels stay; with a margin of 0.1 added, 57% do.
_LEAST_SAME_LABELS = 0.75

log = logging.getLogger(__name__)


def require_same_results(
    client: Client,
    inputs: Inputs,
    results: Path,
    form: Format,
    settings: dict[str, Any],
    finished: list[tuple[Entry, range]],
    progress_format: int,
) -> None:
    """Raises unless the cascade is still the job's. Each range is a photo's bytes in `results`."""
    spans = {
        photo: span
        for entry, span in reversed(finished)
        if (stamp := inputs.stamp(photo := Path(entry.file))) and entry.is_of(stamp)
    }
    fullest = sorted(spans, key=lambda photo: len(spans[photo]))[-_PHOTOS:]
    sample = sorted({*fullest, *spread(list(spans), _PHOTOS)})
    # The releases served no masks.
    has_masks = settings["parameters"].get("masks", client.describe().has_masks)
    parameters = settings["parameters"] | ({"masks": False} if has_masks else {})
    compared = 0
    answers: list[tuple[str, str]] = []
    with results.open("rb") as file:
        for photo, result in sending.accepted(sending.send(client, sample, **parameters)):
            file.seek(spans[photo].start)
            stored = file.read(len(spans[photo])).decode(errors="replace")
            then, now = (
                stored_objects.parse(settings["output"], form.head, text)
                for text in (stored.removeprefix(form.separator), form.render(photo, result))
            )
            pairs = stored_objects.pair(then, now)
            own = [(a.answers, b.answers) for a, b in pairs or ()]
            if pairs is None or (progress_format > 1 and not all(starmap(is_same, own))):
                raise _refusal(results, settings, f"this cascade gives {photo} another result")
            compared += 1
            answers += own
    if sum(starmap(has_same_words, answers)) < _LEAST_SAME_LABELS * len(answers):
        raise _refusal(results, settings, "this cascade gives many of its objects other labels")
    if finished and not compared:
        raise _refusal(results, settings, "none of its photos is left to check this cascade on")
    if compared:
        log.info("An earlier Closeup began this job. %d of its results were confirmed.", compared)
    if compared and has_masks and settings["output"] in ("jsonl", "coco"):
        log.warning("The photos that it finished have no masks. For those, leave out --resume.")


def _refusal(results: Path, settings: dict[str, Any], cause: str) -> CloseupError:
    return CloseupError(
        f"Can't resume {results}: an earlier Closeup began it, and {cause}. If you have not "
        "changed the cascade, a default has: CHANGELOG.md gives the closeup.toml that brings it "
        f'back. To go on with this cascade anyway, set "build" to "{settings["build"]}" in the '
        f"first line of {progress_file.path_for(results)}. {progress_file.START_AGAIN}"
    )
