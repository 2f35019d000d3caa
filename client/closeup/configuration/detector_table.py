"""Writes the table [detector]."""

import logging
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from closeup import CloseupError, InvalidRequestError
from closeup._images import rgb_pixels
from closeup._jobs import sending
from closeup._progress import OnProgress
from closeup.accuracy.check.mirror_test import MOST_PHOTOS, Keys, PreprocessingSearch
from closeup.configuration.commented import CommentedTable, written
from closeup.configuration.network_file import NetworkFile
from closeup_server.config import BoxesConfig
from closeup_server.files.photo_files import spread
from closeup_server.networks import catalogue, coco
from closeup_server.networks.detectors import by_name, recognition
from closeup_server.networks.detectors.source import Source
from closeup_server.plan import detector_sources, feeding
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.execution import Execution

# Stands in for the number of classes where the output has class ids.
_MOST_CLASSES = 10_000
_USUAL_SIZES = [(side, side) for side in (640, 320, 416, 512, 560, 384, 576, 704, 800)]

log = logging.getLogger(__name__)


def make(model: str, folder: Path, photos: list[Path], on_progress: OnProgress) -> CommentedTable:
    table, name = CommentedTable(), model.lower()
    takes_names = detector_sources.is_open_vocabulary(model, Path())
    if Path(model).is_file() or not (takes_names or name in ("none", *catalogue.DETECTORS)):
        return _for_file(NetworkFile.read(Path(model), "detector", folder), photos, on_progress)
    if photos:
        log.warning("--photos is unused, since only a detector in a file needs it.")
    if takes_names:
        table.set("model", _from(folder, model), "It finds what you name: see docs/find.md.")
        table.ask("names", ["traffic cone", "license plate"], "what to find, in English.")
        table.example("prompt", by_name.PROMPT, "The sentence that each name goes into.")
        _selection(table, by_name.MIN_SCORE, "traffic cone", needs_nms=True)
    elif entry := catalogue.DETECTORS.get(name):
        found = "COCO's 80 classes" if entry.labels == coco.LABELS else written(list(entry.labels))
        table.set("model", name, f"It finds {found}.")
        _selection(table, entry.min_score, entry.labels[0], entry.family.needs_nms)
    else:
        table.set("model", name, "The whole photo is the one object.")
    return table


def _from(folder: Path, model: str) -> str:
    """The same model for a closeup.toml in `folder`, where a checkpoint's path starts."""
    prefix, _, name = model.partition(":")
    if not name or Path(name).is_absolute() or not Path(name).is_dir():
        return model
    return f"{prefix}:./{os.path.relpath(Path(name).resolve(), folder.resolve())}"


def _for_file(file: NetworkFile, photos: list[Path], on_progress: OnProgress) -> CommentedTable:
    loaded = file.load(partial(recognition.load, "detector", file.export), _USUAL_SIZES)
    found = recognition.matches(loaded, loaded.trial(len(file.names) if file.names else None))
    source = detector_sources.of_a_match(loaded, found[0])
    family, reading = found[0]
    file.check_classes(reading.classes)
    tried = None
    if photos:
        as_saved = _with_keys(source, file.saved_preprocessing)
        tried = _best_preprocessing(as_saved, photos, on_progress)

    file.add_model(table := CommentedTable())
    # Families that give the same output differ only in how they are fed, which photos can tell.
    if recognition.is_certain(found) or tried:
        table.set("family", family.name, "Read from its outputs.")
    else:
        choices = " or ".join(dict.fromkeys(each.family.name for each in found))
        table.ask("family", family.name, f"other detectors give this shape too. Is it {choices}?")
    if recognition.needs_units(found[0]):
        question = "its boxes look like fractions of the image. Are they?"
        table.guess("box_units", "fractions", question)
    if reading.points:
        table.set("points", reading.points, "Landmarks of each object.")
    file.add_size(table, source.size_hw)
    example = "coco" if reading.classes in (80, None) else "labels.txt"
    file.add_labels(table, reading.classes, example)
    if tried:
        table.set_all(*tried)
    elif file.saved_preprocessing:
        table.set_all(file.saved_preprocessing, f"From {file.saved.origin}.")
    elif (like := source.family.normalised_like) and not source.takes_bytes:
        usual = _own_keys(source)
        table.ask("mean", usual["mean"], "as in training, for pixels of 0-1. --photos finds it.")
        table.ask("std", usual["std"], f"likewise. These two are as for {like}.")
    _selection(table, source.min_score, (file.names or ["person"])[0], family.needs_nms)
    return table


def _selection(table: CommentedTable, min_score: float, label: str, needs_nms: bool) -> None:
    table.set("min_score", min_score, "The lowest score to report.")
    table.example("classes", [label], "Report only these.")
    table.example("class_min_score", {label: 0.5})
    if needs_nms:
        table.set("nms_iou", 0.45, "Above this overlap, the weaker box of a class is dropped.")


def _best_preprocessing(
    source: Source, photos: list[Path], on_progress: OnProgress
) -> tuple[Keys, str] | None:
    """Finds the keys that do best on these photos, and gives them with a note on how they did."""
    log.info("Trying the usual ways to feed %s", source.weights)
    pixels = _search(source, None, photos, on_progress)
    chosen = pixels.best if pixels.best.beats(pixels.configured) else pixels.configured
    if not chosen.agreement.is_convincing:
        log.warning(
            "However it is fed, %s finds too little that it also finds in the mirror images. "
            "Give --photos a folder that shows its classes.",
            source.weights,
        )
        return None
    keys = chosen.keys or _own_keys(source)
    # A network seldom minds how a photo is fitted, so only a large gain counts here.
    resizes = [{"resize": each} for each in feeding.FITS]
    fits = _search(_with_keys(source, keys), resizes, photos, on_progress)
    if fits.best.beats_by_far(fits.configured):
        chosen, keys = fits.best, keys | fits.best.keys
    return keys, f"Tried on {pixels.photos} photos and their mirror images: {chosen.agreement}."


def _search(
    source: Source, choices: list[Keys] | None, photos: list[Path], on_progress: OnProgress
) -> PreprocessingSearch:
    names, nms_iou = [""] * (source.reading.classes or _MOST_CLASSES), BoxesConfig().nms_iou
    plan = DetectorPlan(
        source, names, None, source.min_score, {}, nms_iou, False, Execution(), "detector"
    )
    search, sample = PreprocessingSearch(plan, choices), spread(photos, MOST_PHOTOS)
    for path, _ in sending.with_progress(sample, sample, on_progress):
        try:
            search.add(rgb_pixels(path))
        except (InvalidRequestError, OSError) as error:
            sending.leave_out(path, error)
            photos.remove(path)
    if not search.photos:
        raise CloseupError("None of the photos that --photos names can be read.")
    return search


def _with_keys(source: Source, keys: Keys) -> Source:
    return replace(source, family=feeding.with_keys(BoxesConfig(**keys), source))


def _own_keys(source: Source) -> Keys:
    usual = source.family.normalisation
    keys: Keys = {"color_order": "bgr" if usual.bgr else "rgb"}
    if source.takes_bytes:
        return keys
    for key, values in (("mean", usual.mean), ("std", usual.std)):
        fractions = [round(each / 255, 8) for each in values]
        keys[key] = fractions if len(set(fractions)) > 1 else fractions[0]
    return keys
